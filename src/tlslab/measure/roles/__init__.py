"""The programs that a trial starts."""

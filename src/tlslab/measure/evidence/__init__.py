"""What was seen of a trial, and what it shows."""

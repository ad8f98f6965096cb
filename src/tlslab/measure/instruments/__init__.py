"""What is read around a window."""

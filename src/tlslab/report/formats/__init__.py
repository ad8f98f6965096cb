"""One file for each form of output."""

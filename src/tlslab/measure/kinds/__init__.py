"""A runner for each kind of cell."""

"""Curves through cells: against cores, and against the size of the input."""

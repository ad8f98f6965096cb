"""Cells against other cells of the same run."""

"""Carrying out one trial: its servers, its load and its window."""

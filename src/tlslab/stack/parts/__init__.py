"""Compiling recipes in build roots."""

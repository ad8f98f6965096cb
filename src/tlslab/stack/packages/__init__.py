"""Debian's packages and Python's wheels: pinning, finding and fetching them."""

"""Public copies of runs, and the site that shows them."""

"""Whether one side is slower than another. Numbers and codes; report/ words them."""

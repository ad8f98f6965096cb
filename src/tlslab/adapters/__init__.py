"""What the adapters in servers/ and loadgen/ build on, and how they are loaded."""

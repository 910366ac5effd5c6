"""Selection of decoder settings on held-out data."""

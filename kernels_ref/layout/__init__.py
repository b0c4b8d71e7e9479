"""Which elements meet: axes, sliding windows, and samples stacked along the batch axis."""

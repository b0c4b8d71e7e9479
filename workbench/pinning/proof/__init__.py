"""Showing from a model alone that all known rules agree on every input."""

"""Operators that keep state in variable tensors."""

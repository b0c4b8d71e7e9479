"""Recorded tensors with a receipt, and replaying them."""

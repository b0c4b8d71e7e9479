"""Judging operators as a whole, where the tensors between them are not shown."""

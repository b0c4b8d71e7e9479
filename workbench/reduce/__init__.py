"""Cutting a difference down to one small operator, and saving it as a reproducer."""

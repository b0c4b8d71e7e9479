"""Operators that move, pick or make values without arithmetic."""

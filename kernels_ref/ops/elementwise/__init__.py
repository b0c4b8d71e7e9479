"""Operators that work element by element, or along the last axis alone."""

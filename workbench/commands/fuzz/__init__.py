"""Searching a runtime for differences that no rule explains."""

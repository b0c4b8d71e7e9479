"""Faults that are visible in a model without running it."""

"""Inputs for a model: seeded, or from the files that users have."""

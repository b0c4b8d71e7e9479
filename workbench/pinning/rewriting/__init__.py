"""Changing scales, weights and operators until the proof holds."""

"""Faster forms of the plain arithmetic. Tests hold each to the form that it stands for."""

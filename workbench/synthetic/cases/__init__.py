"""The case generators, a family of operators to a module."""

"""Rewriting a model so that every rounding rule gives the same bits, and proving it."""

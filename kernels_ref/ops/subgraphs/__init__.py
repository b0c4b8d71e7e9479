"""Operators that run other graphs. These kernels judge them whole, at their outputs."""

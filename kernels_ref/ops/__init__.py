"""The kernels, a family of operators to a module."""

"""Judging what runtimes give against the reference kernels, a batch at a time."""

"""The number routines that runtimes build their kernels from, reproduced to the bit."""

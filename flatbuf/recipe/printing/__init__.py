"""What the decompiler writes with, and checks its result with."""

"""Operators that run other graphs. No runtime shows the tensors inside them."""

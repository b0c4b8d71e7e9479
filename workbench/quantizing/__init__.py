"""From a float model to a quantized one. `quantize` writes it, and `diff --float` tries advice."""

"""`diff --float`: what quantization cost, and which operators are to blame."""

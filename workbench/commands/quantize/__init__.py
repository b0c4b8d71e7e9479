"""`workbench quantize`: from a float model to a quantized one, with the upstream tools."""

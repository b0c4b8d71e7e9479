"""A quantization workbench for TFLite/LiteRT."""

__version__ = "0.1.0"

"""The memory and the arithmetic that a model needs on TFLite Micro."""

"""`.tflite` bytes to `Model` and back."""

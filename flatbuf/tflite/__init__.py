"""`.tflite` bytes to `Model` and back. The generated schema stays in here."""

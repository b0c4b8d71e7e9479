"""`Model` and its two spellings: recipe text and `.tflite` bytes.

Private: the public API is `workbench.__all__`.
"""

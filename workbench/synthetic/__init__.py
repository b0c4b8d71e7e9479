"""Generated models, for `fuzz`, `probe` and the tests."""

"""Cases for the operators that work element by element, or along the last axis alone."""

"""What the operators that sum products share: the product itself, and each scheme around it."""

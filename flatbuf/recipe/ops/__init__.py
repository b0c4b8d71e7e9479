"""A recipe's operations, compiled to operators."""

"""A recipe's operands, compiled to tensors."""

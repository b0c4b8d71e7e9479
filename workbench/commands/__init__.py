"""What each command does, without its options or printing. None imports another."""

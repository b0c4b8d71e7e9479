"""What went wrong in an operator that no rule explains. The verdict never changes."""

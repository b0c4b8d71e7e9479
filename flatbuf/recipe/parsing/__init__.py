"""From a file to a tree of checked fields."""

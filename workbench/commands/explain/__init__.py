"""`workbench explain`: one element, worked as on paper."""

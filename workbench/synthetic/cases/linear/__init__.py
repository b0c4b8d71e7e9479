"""The layers that sum products: each operator's shapes, in each scheme."""

"""`workbench bisect`: the first wrong operator on a runtime that shows only outputs."""

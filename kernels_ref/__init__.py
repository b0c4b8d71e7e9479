"""What each operator computes, ideally and under each named rule.

Private: the public API is `workbench.__all__`.
"""

"""The ways in which a working runtime fails on a model.

A plain `RuntimeFailure` means that the runtime itself is missing or out of reach.
"""

from workbench.errors import RuntimeFailure


class Refusal(RuntimeFailure):
    """The runtime declined the model or a sample, and said why."""


class Crash(RuntimeFailure):
    """The runtime's process died."""


class Timeout(RuntimeFailure):
    """The runtime gave no answer within the time limit."""

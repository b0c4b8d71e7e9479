"""All that is known of one operator's output on one batch."""

from dataclasses import dataclass

from flatbuf.dtype import Array
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values


@dataclass(frozen=True, eq=False)
class Scene:
    step: Step
    inputs: Values
    """The runtime's own."""
    output: int
    outcome: Outcome
    observed: Array

"""All that is known of one operator's output on one batch."""

from dataclasses import dataclass, replace

from flatbuf.dtype import Array
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values


@dataclass(frozen=True, eq=False)
class Mismatch:
    step: Step
    inputs: Values
    """The runtime's own."""
    output: int
    outcome: Outcome
    observed: Array

    def first_sample(self) -> "Mismatch":
        inputs = {index: values[:1] for index, values in self.inputs.items()}
        outcome = self.step.evaluate(inputs, 1)[self.output]
        return replace(self, inputs=inputs, outcome=outcome, observed=self.observed[:1])

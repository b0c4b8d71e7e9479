"""All that is known of one operator's output on one batch."""

from dataclasses import dataclass, replace

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.outcome import Outcome
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step, Values


@dataclass(frozen=True, eq=False)
class Mismatch:
    step: Step
    inputs: Values
    """The runtime's own."""
    output: int
    outcome: Outcome
    observed: Array

    def worst_sample(self) -> "Mismatch":
        """The sample with the most wrong elements, or else the first."""
        if len(self.observed) == 1:
            return self
        at = 0
        if self.outcome.shape == self.observed.shape[1:] and self.observed.size:
            wrong = self.outcome.mismatches(BASELINE, self.observed) // self.observed[0].size
            at = int(np.bincount(wrong, minlength=1).argmax())
        inputs = {index: values[at : at + 1] for index, values in self.inputs.items()}
        outcome = self.step.evaluate(inputs, 1)[self.output]
        return replace(self, inputs=inputs, outcome=outcome, observed=self.observed[at : at + 1])

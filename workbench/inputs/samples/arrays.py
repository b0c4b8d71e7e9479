"""Samples that are already in memory."""

from collections.abc import Sequence

from kernels_ref.step import Values
from workbench.inputs.samples.base import Samples
from workbench.support.errors import InputError


class ArraySamples(Samples):
    def __init__(self, values: Values, notes: Sequence[str] = ()) -> None:
        """`values` holds every graph input by tensor index, in its own type, sample axis first."""
        counts = {len(array) for array in values.values()}
        if len(counts) > 1:
            raise InputError(f"The inputs differ in their number of samples: {sorted(counts)}.")
        self._values = values
        self.count = counts.pop() if counts else 1
        self.notes = notes

    def read(self, start: int, stop: int) -> Values:
        return {index: array[start:stop] for index, array in self._values.items()}

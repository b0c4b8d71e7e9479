"""A source of input samples that can be read a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from kernels_ref.step import Values


class Samples(ABC):
    count: int
    given: int | None = None
    """How many the user's files hold, before `--samples` cut them."""
    seed: int | None = None
    """None for the user's own data."""
    notes: Sequence[str] = ()
    """What the report must say about them, such as that floats were quantized."""
    are_placeholders = False
    """Whether they only stand in for inputs that are not known."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Values:
        """Samples `start` to `stop − 1` of every graph input, in the input's own type."""

    def unrounded(self, start: int, stop: int) -> Values:
        """The same samples as the user gave them, for the inputs whose floats were quantized."""
        return {}

    def sources(self) -> list[str] | None:
        """The file that each sample of the first input came from; None if they are not read."""
        return None

    def batches(self, size: int) -> Iterator[tuple[Values, int]]:
        """Each batch, with the number of samples in it."""
        for start in range(0, self.count, size):
            stop = min(start + size, self.count)
            yield self.read(start, stop), stop - start

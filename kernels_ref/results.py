"""What a kernel returns: one output, ideally and under each named rule. Work is done on demand."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.families import Scaling
from kernels_ref.fast.pieces import Pieces
from kernels_ref.notebook import note
from kernels_ref.operand import Format, Operand, activation_range
from kernels_ref.rounding import BASELINE

Feeds = Callable[[Shape], Mapping[str, Array]]
"""For an output element's index, the stored values that feed it, by role ("input", "weights")."""

_PIECE = 1 << 15
"""Elements that stay in the cache while they are held to their bounds."""


class Result(ABC):
    feeds: Feeds | None = None
    """None if each input's element at the same (broadcast) index feeds it, or nothing is known."""
    untried: str | None = None
    """Why a correct runtime may fit none of `rules`. A misfit is then `unchecked`."""

    @property
    def rules(self) -> Sequence[str]:
        """The names that `under` takes. The first is the baseline."""
        return (BASELINE,)

    @abstractmethod
    def under(self, rule: str) -> Array:
        """The stored output, in the output's own type."""

    @cached_property
    def baseline(self) -> Array:
        return self.under(BASELINE)

    def ideal(self) -> Array:
        """The real value that the output approximates: in steps, zero point added, unclamped."""
        return self.baseline.astype(np.float64)

    def ideal_pieces(self, pieces: Pieces, *, roughly: bool = False) -> Iterator[Array]:
        """`ideal`, a piece at a time. The caller may overwrite each.

        `roughly` allows float32, if that keeps an 8-bit output's ideal within 0.0001 step.
        """
        rows = pieces.rows(self.ideal())
        return (rows[piece].copy() for piece in pieces.slices)

    @property
    def limits(self) -> tuple[float, float]:
        """The range that `ideal` is clamped to."""
        return -np.inf, np.inf

    @property
    def stays_near(self) -> bool:
        """Whether no rule can overflow, so that each gives a clamp's end beyond that end."""
        return False

    def scaling(self) -> Scaling | None:
        """The last stage, if that rescales an exact integer."""
        return None

    def departures(self, rule: str) -> tuple[Array, Array] | None:
        """If only a few elements can leave the baseline: their sorted flat indices and values."""
        return None

    def mismatches(self, rule: str, observed: Array) -> Array:
        """The flat indices at which `observed` is not this rule's output."""
        return np.flatnonzero(
            differs(self.baseline if rule == BASELINE else self.under(rule), observed)
        )


@dataclass(eq=False)
class Exact(Result):
    """An output that involves no rounding, such as moved data or a comparison."""

    values: Array

    def under(self, rule: str) -> Array:
        return self.values


@dataclass(eq=False)
class Variants(Result):
    """An output that runtimes round in several bit-exact ways of the operator's own.

    Each variant gives the stored value, zero point included; the clamp is applied here.
    `real` gives the real number that the operator stands for, before any scaling or clamp.
    """

    output: Format
    variants: Mapping[str, Callable[[], Array]]
    real: Callable[[], Array]
    activation: str = "NONE"
    feeds: Feeds | None = None
    last_stage: Callable[[], Scaling] | None = None

    @property
    def rules(self) -> Sequence[str]:
        return tuple(self.variants)

    def scaling(self) -> Scaling | None:
        return self.last_stage() if self.last_stage else None

    @property
    def limits(self) -> tuple[float, float]:
        if self.output.dtype.is_float:
            return activation_range(self.activation)
        return self.output.limits(self.activation)

    def under(self, rule: str) -> Array:
        unclamped = note("before the clamp", self.variants[rule]())
        return _clipped(unclamped, self.limits).astype(self.output.dtype.numpy, copy=False)

    def ideal(self) -> Array:
        if not self.output.is_quantized:
            return np.asarray(self.real(), np.float64)
        return np.asarray(self.real() / float(self.output.scale) + self.output.zero)


def regardless_of_scales(
    output: Format, stored: Array, operands: Sequence[Operand], real: Callable[..., Array]
) -> Array | Variants:
    """For a kernel that works on stored values, which is right only if all share one scale."""
    formats = (output, *operands)
    if not all(x.is_quantized and x.scales.size == 1 and x.scales[0] for x in formats):
        return stored
    if all((x.scale, x.zero) == (output.scale, output.zero) for x in operands):
        return stored
    return Variants(output, {BASELINE: lambda: stored}, lambda: real(*(x.real() for x in operands)))


@dataclass(frozen=True)
class Estimate:
    """A float64 value, and how far from it correct float32 arithmetic can end up."""

    value: Array
    bound: Array | float


class LazyEstimate(Estimate):
    """Its bound is worked out when it is asked for, which the reference's own chain never does."""

    def __init__(self, value: Array, bound: Callable[[], Array]) -> None:
        vars(self).update(value=value, _bound=bound)

    @cached_property
    def bound(self) -> Array:
        bound: Array = vars(self)["_bound"]()
        return bound


@dataclass(eq=False)
class Bounded(Result):
    """A float output. Its bits depend on the order of summation, so it is held to a bound.

    A variant is a different real computation, such as another way to quantize the input.
    """

    output: Format
    variants: Mapping[str, Callable[[], Estimate]]
    activation: str = "NONE"
    feeds: Feeds | None = None
    _estimates: dict[str, Estimate] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls, output: Format, value: Array, bound: Array | float, activation: str = "NONE"
    ) -> "Bounded":
        return cls(output, {BASELINE: lambda: Estimate(value, bound)}, activation)

    @property
    def rules(self) -> Sequence[str]:
        return tuple(self.variants)

    @property
    def limits(self) -> tuple[float, float]:
        return activation_range(self.activation)

    def estimate(self, rule: str) -> Estimate:
        if rule not in self._estimates:
            self._estimates[rule] = self.variants[rule]()
        return self._estimates[rule]

    def under(self, rule: str) -> Array:
        # Rounding keeps the order, and the limits are exact, so it may come before the clamp.
        stored = np.asarray(self.estimate(rule).value).astype(self.output.dtype.numpy)
        return stored if self.activation == "NONE" else np.clip(stored, *self.limits, out=stored)

    def ideal(self) -> Array:
        return np.asarray(self.estimate(BASELINE).value, np.float64)

    def mismatches(self, rule: str, observed: Array) -> Array:
        """The flat indices outside the bound. NaN and infinity fit only where they are expected."""
        estimate = self.estimate(rule)
        arrays = np.broadcast_arrays(observed, estimate.value, estimate.bound)
        seen, values, bounds = (np.ravel(array) for array in arrays)
        outside = [np.empty(0, np.intp)]
        for start in range(0, seen.size, _PIECE):
            piece = slice(start, start + _PIECE)
            distance = np.abs(seen[piece] - _clipped(values[piece], self.limits))
            inside = distance <= bounds[piece]
            if not (inside.all() and np.isfinite(distance.max())):
                outside.append(start + np.flatnonzero(~(inside & np.isfinite(distance))))
        if not (wrong := np.concatenate(outside)).size:
            return wrong
        return wrong[differs(self.under(rule).ravel()[wrong], seen[wrong])]


@dataclass(frozen=True)
class Stateful:
    """An output, with the new values of the variable inputs by their position among the inputs."""

    output: Result
    updates: Mapping[int, Result]


def _clipped(values: Array, limits: tuple[float, float]) -> Array:
    return np.asarray(values if limits == (-np.inf, np.inf) else np.clip(values, *limits))


def finite_sizes(values: Array) -> Array:
    """Magnitudes in float64, with 0 for NaN and infinity."""
    return np.where(np.isfinite(values), np.abs(values), 0).astype(np.float64)


def differs(expected: Array, observed: Array) -> Array:
    """Where two arrays are not the same number. NaN is the same as NaN, and as nothing else."""
    unequal: Array = expected != observed
    if expected.dtype.kind in "fc" and np.isnan(expected.max(initial=0)):
        unequal = unequal & ~(np.isnan(expected) & np.isnan(observed))
    return unequal

"""Describes where an unexplained output is wrong, when no usual fault reproduces it."""

from collections.abc import Iterator
from math import comb, log2

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import VECTOR_WIDTHS, Arithmetic, length
from workbench.judging.causes.mismatch import Mismatch
from workbench.judging.causes.trend import Trend
from workbench.judging.differences import distances
from workbench.support.text import count

_FEW = 3
_ENOUGH = 8
"""Fewer wrong elements than this are too few for any pattern."""
_UNLIKELY_BITS = 10
"""A pattern is claimed if scattered errors would show it less than once in a thousand times."""


class Pattern:
    """What stays wrong under the rule that comes closest, so that rounding does not blur it."""

    def __init__(self, mismatch: Mismatch, first_sample: int) -> None:
        self.shape = mismatch.outcome.shape
        self._misses = [_Misses(r, self.shape, first_sample) for r in mismatch.outcome.rules]
        self._only_halves = True
        self._trend = Trend()

    def add(self, mismatch: Mismatch) -> None:
        for misses in self._misses:
            misses.add(mismatch)
        self._trend.add(mismatch)
        observed = mismatch.observed
        self._only_halves &= observed.dtype == np.float32 and np.array_equal(
            observed.astype(np.float16), observed, equal_nan=True
        )

    @property
    def _closest(self) -> "_Misses":
        return min(self._misses, key=lambda misses: misses.count)

    @property
    def bits(self) -> float:
        """About how much it takes to say which elements are wrong, and by how much."""
        closest = self._closest
        places = closest.count * log2(closest.elements / closest.count) if closest.count else 0
        return places + closest.size_bits

    def describe(self, since: str) -> str:
        closest = self._closest
        if not closest.count:
            return ""
        traits = closest.traits()
        if closest.count >= _ENOUGH:
            if shifted := next((m for m in (closest, *self._misses) if m.offset), None):
                other = "" if shifted is closest else f" from {shifted.rule}"
                traits.append(f"a constant offset of {shifted.offset:+g}{other}")
            elif trend := self._trend.describe():
                traits.append(trend)
            if self._only_halves and closest.count > 2 * closest.non_finite + closest.zeros:
                traits.append("every value is a float16, as after half-precision arithmetic")
        said = "; ".join(traits) or "they follow no pattern"
        return f"the closest rule{since}, {closest.rule}, misses {closest.count:,}: {said}"


class _Misses:
    """The elements that one rule gets wrong, over all the batches."""

    def __init__(self, rule: str, shape: Shape, first_sample: int) -> None:
        self.rule, self._shape, self._samples = rule, shape, first_sample
        self.count = self.elements = self.non_finite = self.zeros = self._flipped = 0
        self.size_bits = 0.0
        self._first: list[tuple[int, ...]] = []
        self._channels = np.zeros(length(shape, "channels"), bool)
        self._depth = 0
        """How far from an image's border the deepest wrong element lies."""
        self._offsets: set[float] = set()
        self._extents: dict[str, tuple[int, int]] = {}
        """The first and the last wrong sample, and row and column of an image."""
        self._start = first_sample

    def add(self, mismatch: Mismatch) -> None:
        observed, outcome = mismatch.observed, mismatch.outcome
        wrong = outcome.mismatches(self.rule, observed)
        sample, *index = np.unravel_index(wrong, observed.shape)
        firsts = (axis[:_FEW].tolist() for axis in (sample + self._samples, *index))
        self._first = [*self._first, *zip(*firsts, strict=True)][:_FEW]
        if index:
            self._channels[index[-1]] = True
        if len(index) == 4 and wrong.size:
            self._depth = max(self._depth, _depth(index, self._shape))
        image = {"row": index[1], "column": index[2]} if len(index) == 4 else {}
        for axis, at in {"sample": sample + self._samples, **image}.items() if wrong.size else ():
            first, last = self._extents.get(axis, (at[0], at[0]))
            self._extents[axis] = int(at.min(initial=first)), int(at.max(initial=last))
        expected = outcome.under(Arithmetic(self.rule))
        self._add_sizes(expected.ravel()[wrong], observed.ravel()[wrong], outcome.limits)
        if len(self._offsets) < 2 and observed.dtype.kind in "iu":
            self._offsets.update(_offsets(expected, observed, outcome.limits).tolist())
        self._samples += len(observed)
        self.elements += observed.size
        self.count += wrong.size

    def _add_sizes(self, expected: Array, observed: Array, limits: tuple[float, float]) -> None:
        if observed.dtype.kind in "iu":
            gaps = distances(expected, observed)
            self._flipped += int(np.count_nonzero(gaps == limits[1] - limits[0]))
            self.size_bits += float(np.log2(2.0 * gaps + 1).sum())
        elif observed.dtype.kind == "f":
            self.non_finite += int(np.count_nonzero(~np.isfinite(observed)))
            self.zeros += int(np.count_nonzero(observed == 0))
            self.size_bits += 8 * observed.size
        else:
            self.size_bits += observed.size

    @property
    def offset(self) -> float | None:
        """By which every element is off that no clamp touches, if there is one such amount."""
        return min(self._offsets) if len(self._offsets) == 1 else None

    def traits(self) -> list[str]:
        traits = [f"{self.non_finite:,} are NaN or infinite"] if self.non_finite else []
        if 2 * self._flipped > self.count:
            hint = ", as after an overflow" * (self.count >= _ENOUGH)
            traits.append(f"{self._flipped:,} at the wrong end of the range{hint}")
        if self.count < _ENOUGH:
            places = ", ".join(f"sample {k} at {list(index)}" for k, *index in self._first)
            return [*traits, places + " and others" * (self.count > _FEW)]
        return [*traits, *self._channel_traits(), *self._border_traits(), *self._extent_traits()]

    def _is_unlikely(self, share: float, choices: int = 1) -> bool:
        """That every wrong element lies in this share of the operand, picked in so many ways."""
        return share < 1 and -self.count * log2(share) - log2(choices) >= _UNLIKELY_BITS

    def _extent_traits(self) -> Iterator[str]:
        sizes = self._samples - self._start, *self._shape[1:3]
        for (axis, (first, last)), size in zip(self._extents.items(), sizes, strict=False):
            share = (last + 1 - first) / size
            if share <= 0.5 and self._is_unlikely(share, size * size):
                yield f"only {axis} {first}" if first == last else f"only {axis}s {first} to {last}"

    def _border_traits(self) -> list[str]:
        # With most of a small image counting as border, "only the border" would say nothing.
        if len(self._shape) != 4 or self._depth >= min(_FEW, (min(self._shape[1:3]) + 1) // 4):
            return []
        (height, width), deep = self._shape[1:3], self._depth + 1
        inner = (height - 2 * deep) * (width - 2 * deep) / (height * width)
        return [f"only the border, {count(deep, 'pixel')} deep"] * self._is_unlikely(1 - inner)

    def _channel_traits(self) -> list[str]:
        channels, total = np.flatnonzero(self._channels).tolist(), self._channels.size
        in_loop = any(len(channels) == total - total % width for width in VECTOR_WIDTHS)
        if not channels or not self._is_unlikely(len(channels) / total, 1 if in_loop else total):
            return []
        if len(channels) == 1:
            return [f"only one channel, {channels[0]}"]
        if channels[0] + len(channels) == total:
            return [f"only the last {len(channels)} channels"]
        if len(channels) == channels[-1] + 1 and len(channels) % min(VECTOR_WIDTHS) == 0:
            return [f"only the first {len(channels)} channels, as in a vector loop"]
        few = len(channels) <= _FEW
        if few and self._is_unlikely(len(channels) / total, comb(total, len(channels))):
            return [f"only channels {channels}"]
        return []


def _offsets(expected: Array, observed: Array, limits: tuple[float, float]) -> Array:
    """The least and the greatest of observed − expected, away from the clamp, which shortens it."""
    free = ~np.isin(observed, limits) & ~np.isin(expected, limits)
    offsets = observed[free].astype(np.float64) - expected[free]
    return np.array([offsets.min(), offsets.max()]) if offsets.size >= _ENOUGH else np.zeros(0)


def _depth(index: list[Array], shape: Shape) -> int:
    (rows, columns), (height, width) = index[1:3], shape[1:3]
    return int(np.minimum.reduce([rows, height - 1 - rows, columns, width - 1 - columns]).max())

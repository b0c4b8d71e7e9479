"""Describes where an unexplained output is wrong, when no usual fault reproduces it."""

from functools import partial

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import VECTOR_WIDTHS, Arithmetic, length
from workbench.judging.causes.mismatch import Mismatch
from workbench.judging.differences import distances
from workbench.support.text import count

_FEW = 3
_ENOUGH = 4
"""Fewer wrong elements than this fit any pattern by chance."""


class Pattern:
    """What stays wrong under the rule that comes closest, so that rounding does not blur it."""

    def __init__(self, mismatch: Mismatch, first_sample: int) -> None:
        outcome = mismatch.outcome
        self._rule = min(outcome.rules, key=partial(_remoteness, mismatch))
        self.shape = outcome.shape
        self._samples = first_sample
        self._wrong = self._non_finite = self._flipped = 0
        self._first: list[tuple[int, ...]] = []
        self._seen = [np.zeros(size, bool) for size in self.shape]
        """Along each axis, the positions with a wrong element."""
        self._depth = 0
        """How far from an image's border the deepest wrong element lies."""
        self._offsets: set[float] = set()

    def add(self, mismatch: Mismatch) -> None:
        observed = mismatch.observed
        wrong = mismatch.outcome.mismatches(self._rule, observed)
        sample, *index = np.unravel_index(wrong, observed.shape)
        self._first += zip(
            (sample[:_FEW] + self._samples).tolist(),
            *(i[:_FEW].tolist() for i in index),
            strict=True,
        )
        del self._first[_FEW:]
        for seen, positions in zip(self._seen, index, strict=True):
            seen[positions] = True
        if len(index) == 4 and wrong.size:
            self._depth = max(self._depth, _depth(index, self.shape))
        if observed.dtype.kind == "f":
            self._non_finite += int(np.count_nonzero(~np.isfinite(observed.reshape(-1)[wrong])))
        elif wrong.size and observed.dtype.kind in "iu":
            low, high = mismatch.outcome.limits
            gaps = distances(
                mismatch.outcome.baseline.reshape(-1)[wrong], observed.reshape(-1)[wrong]
            )
            self._flipped += int(np.count_nonzero(gaps == high - low))
        if len(self._offsets) < 2:
            self._offsets.update(_offsets(mismatch, self._rule, wrong)[:2].tolist())
        self._samples += len(observed)
        self._wrong += wrong.size

    def describe(self) -> str:
        if not self._wrong:
            return ""
        traits = "; ".join(self._traits()) or "they follow no pattern"
        return f"the closest rule, {self._rule}, misses {self._wrong:,}: {traits}"

    def _traits(self) -> list[str]:
        traits = [f"{self._non_finite:,} are NaN or infinite"] if self._non_finite else []
        if 2 * self._flipped > self._wrong:
            traits.append(f"{self._flipped:,} at the wrong end of the range, as after an overflow")
        if self._wrong <= _FEW:
            return [*traits, *(f"sample {k} at {list(index)}" for k, *index in self._first)]
        traits += self._channel_traits()
        # With most of a small image counting as border, "only the border" would say nothing.
        if len(self.shape) == 4 and self._depth < min(_FEW, (min(self.shape[1:3]) + 1) // 4):
            traits.append(f"only the border, {count(self._depth + 1, 'pixel')} deep")
        if len(self._offsets) == 1 and not self._non_finite:
            traits.append(f"a constant offset of {min(self._offsets):+g}")
        return traits

    def _channel_traits(self) -> list[str]:
        channels = np.flatnonzero(self._seen[-1]).tolist() if self.shape else []
        total = length(self.shape, "channels")
        if not 0 < len(channels) < total or self._wrong < max(_ENOUGH, 2 * len(channels)):
            return []
        if len(channels) == 1:
            return [f"only one channel, {channels[0]}"]
        if channels[0] + len(channels) == total:
            return [f"only the last {len(channels)} channels"]
        if len(channels) == channels[-1] + 1 and len(channels) % min(VECTOR_WIDTHS) == 0:
            return [f"only the first {len(channels)} channels, as in a vector loop"]
        return [f"only channels {channels}"] if len(channels) <= min(_FEW, total // 2) else []


def _remoteness(mismatch: Mismatch, rule: str) -> tuple[bool, int]:
    """An offset makes every rule miss everything, but is constant under the right rule alone."""
    wrong = mismatch.outcome.mismatches(rule, mismatch.observed)
    return _offsets(mismatch, rule, wrong).size > 1, wrong.size


def _offsets(mismatch: Mismatch, rule: str, wrong: Array) -> Array:
    """The distinct values of observed − expected, away from the clamp, which shortens them."""
    if mismatch.observed.dtype.kind not in "iuf":
        return np.zeros(0)
    expected = mismatch.outcome.under(Arithmetic(rule)).reshape(-1)[wrong]
    got = mismatch.observed.reshape(-1)[wrong].astype(np.float64)
    unclamped = ~np.isin(got, mismatch.outcome.limits) & ~np.isin(expected, mismatch.outcome.limits)
    return np.asarray(np.unique((got - expected)[unclamped]))


def _depth(index: list[Array], shape: Shape) -> int:
    (rows, columns), (height, width) = index[1:3], shape[1:3]
    return int(np.minimum.reduce([rows, height - 1 - rows, columns, width - 1 - columns]).max())

"""The samples of one input: stored arrays, checked against it and converted to its type."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Tensor
from kernels_ref.errors import InvalidOperator
from kernels_ref.operand import Operand
from kernels_ref.rounding import round_half_away
from kernels_ref.step import Values
from workbench.inputs.samples.base import Samples
from workbench.inputs.samples.stored import StoredArray
from workbench.support.errors import InputError

_SURVEY_ELEMENTS = 1 << 19
_STORED = (
    "If they are a quantized model's stored values, they need its scale: `compare` applies it, "
    "and so does `quantize --samples-for`."
)


class Feed:
    def __init__(self, tensor: Tensor, key: str, parts: Sequence[StoredArray]) -> None:
        self._tensor, self.key, self._parts = tensor, key, parts
        for part in parts:
            self._check_type(part)
        self._starts = [0, *accumulate(self._samples_in(part) for part in parts)]
        self.count = self._starts[-1]

    def sources(self) -> list[str]:
        return [part.source for part in self._parts for _ in range(self._samples_in(part))]

    def read(self, start: int, stop: int) -> Array:
        pieces = [self._converted(part, values)[0] for part, values in self._pieces(start, stop)]
        if len(pieces) == 1:
            return pieces[0]
        return np.concatenate(
            [np.empty((0, *self._tensor.shape), self._tensor.dtype.numpy), *pieces]
        )

    @property
    def quantizes(self) -> bool:
        return self._tensor.is_quantized and self._parts[0].dtype.kind == "f"

    def unrounded(self, start: int, stop: int) -> Array:
        return np.concatenate([values for _, values in self._pieces(start, stop)])

    def survey(self, count: int) -> list[str]:
        """Check the first `count` samples before anything runs, and say what is done to them."""
        tensor, parts = self._tensor, self._parts[: bisect_right(self._starts, count - 1)]
        notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        foreign = sorted({str(part.dtype) for part in parts if part.dtype != tensor.dtype.numpy})
        if tensor.dtype is DType.STRING or not (foreign or tensor.dtype.bits < 8):
            return notes
        clipped = 0
        step = max(1, _SURVEY_ELEMENTS // max(1, tensor.size))
        for start in range(0, count, step):
            pieces = self._pieces(start, min(start + step, count))
            clipped += sum(self._converted(part, values)[1] for part, values in pieces)
        subject = f'The samples for "{self.key}"'
        if self.quantizes:
            share = _percent(clipped, count * tensor.size)
            notes.append(f"{subject} are floats, and were quantized to {tensor.dtype}; {share}.")
            first = self._pieces(0, 1)[0][1]
            if first.any() and (first == np.floor(first)).all():
                notes.append("If these whole numbers are stored values, save them as integers.")
        elif tensor.is_quantized and foreign:
            notes.append(f"{subject} are integers, and were taken as stored {tensor.dtype} values.")
        elif foreign:
            notes.append(f"{subject} were converted from {', '.join(foreign)} to {tensor.dtype}.")
            if tensor.dtype.is_float and "int8" in foreign:
                notes.append(_STORED)
        return notes

    def _pieces(self, start: int, stop: int) -> list[tuple[StoredArray, Array]]:
        pieces, size = [], self._tensor.size
        while start < min(stop, self.count):
            at = bisect_right(self._starts, start) - 1
            first, end = self._starts[at], min(stop, self._starts[at + 1])
            values = self._parts[at].elements((start - first) * size, (end - first) * size)
            pieces.append((self._parts[at], values.reshape(end - start, *self._tensor.shape)))
            start = end
        return pieces

    def _samples_in(self, part: StoredArray) -> int:
        wanted, found = self._tensor.shape, part.shape
        if (count := samples_in(found, wanted)) == 0:
            raise InputError(f"{part.source}: it holds no samples.")
        if count:
            return count
        hint = ""
        if sorted(_squeezed(wanted)) in (sorted(_squeezed(found)), sorted(_squeezed(found[1:]))):
            hint = " The axes look to be in another order, such as channels first: transpose them."
        raise InputError(
            f'{part.source}: its shape is {list(found)}, but "{self.key}" takes {list(wanted)}, '
            f"or [{', '.join(map(str, ('N', *wanted)))}] for N samples.{hint}"
        )

    def _check_type(self, part: StoredArray) -> None:
        dtype, first = self._tensor.dtype, self._parts[0]
        kinds = "SU" if dtype is DType.STRING else "biufc" if dtype.numpy.kind == "c" else "biuf"
        if part.dtype.kind not in kinds:
            raise InputError(f'{part.source}: it holds {part.dtype}, but "{self.key}" is {dtype}.')
        if self._tensor.is_quantized and (part.dtype.kind == "f") != (first.dtype.kind == "f"):
            raise InputError(
                f"{part.source} holds {part.dtype} and {first.source} holds {first.dtype}. For "
                f'"{self.key}", floats are real values and integers are stored ones: use one kind.'
            )

    def _converted(self, part: StoredArray, values: Array) -> tuple[Array, int]:
        """The values in the input's type, and how many were clipped."""
        dtype = self._tensor.dtype
        if dtype is DType.STRING:
            return (np.char.encode(values) if values.dtype.kind == "U" else values).astype(
                object
            ), 0
        if values.dtype == dtype.numpy and dtype.bits >= 8:
            return values, 0
        if self._tensor.is_quantized and values.dtype.kind == "f":
            return self._quantized(part, values)
        if dtype.is_integer or dtype is DType.BOOL:
            self._check_integers(part, values)
            return values.astype(dtype.numpy), 0
        if not dtype.is_float and dtype.numpy.kind != "c":
            raise InputError(
                f'{part.source}: "{self.key}" is {dtype}. Give its raw bits as {dtype.numpy}.'
            )
        with np.errstate(over="ignore", invalid="ignore"):
            narrowed = values.astype(dtype.numpy)
        if (lost := np.isfinite(values) & ~np.isfinite(narrowed)).any():
            raise InputError(
                f'{part.source}: it holds {values[lost][0]}, too large for "{self.key}" ({dtype}).'
            )
        return narrowed, 0

    def _check_integers(self, part: StoredArray, values: Array) -> None:
        tensor = self._tensor
        low, high = tensor.dtype.limits
        if values.dtype.kind == "f" and (broken := values != np.floor(values)).any():
            raise InputError(
                f'{part.source}: it holds {values[broken][0]}, but "{self.key}" is {tensor.dtype} '
                "without a scale, and takes whole numbers."
            )
        if values.size and not low <= values.min().item() <= values.max().item() <= high:
            hint = " Integers are taken as stored values; give floats to have them quantized."
            raise InputError(
                f"{part.source}: it holds values from {values.min()} to {values.max()}, but "
                f'"{self.key}" is {tensor.dtype} and takes {low} to {high}.'
                + hint
                * tensor.is_quantized
            )

    def _quantized(self, part: StoredArray, real: Array) -> tuple[Array, int]:
        """As the reference QUANTIZE does it: divide in float32, round halves away from zero."""
        quant, dtype = self._tensor.quant, self._tensor.dtype
        if np.isnan(real).any():
            raise InputError(f'{part.source}: it holds NaN, which "{self.key}" ({dtype}) cannot.')
        if not (quant and (np.isfinite(quant.scale) & (quant.scale > 0)).all()):
            raise InputError(
                f'{part.source}: "{self.key}" has no usable scale to quantize floats with. '
                f"Give stored {dtype} values."
            )
        sample = Operand(self._tensor, real[0, ...])
        try:
            scales, zeros = (
                sample.per_channel(sample.scales),
                sample.per_channel(sample.zero_points),
            )
        except InvalidOperator as error:
            raise InputError(f"{part.source}: its floats cannot be quantized: {error}.") from error
        with np.errstate(over="ignore"):
            steps = np.clip(real.astype(np.float32) / scales, -(2.0**40), 2.0**40)
        stored = round_half_away(steps).astype(np.float64) + zeros
        inside = np.clip(stored, *dtype.limits)
        return inside.astype(dtype.numpy), int(np.count_nonzero(inside != stored))


class FedSamples(Samples):
    def __init__(
        self, feeds: Mapping[int, Feed], limit: int | None, notes: Sequence[str] = ()
    ) -> None:
        if limit is not None and limit < 1:
            raise InputError(f"The number of samples must be at least 1, not {limit}.")
        given, *others = {feed.count for feed in feeds.values()}
        if others:
            each = ", ".join(f'{feed.count:,} for "{feed.key}"' for feed in feeds.values())
            raise InputError(f"The inputs differ in their number of samples: {each}.")
        self._feeds, self.given = feeds, given
        self.count = min(given, limit or given)
        said = [*notes, *(note for feed in feeds.values() for note in feed.survey(self.count))]
        if self.count < given:
            said.append(f"The first {self.count:,} of the {given:,} samples given were used.")
        elif limit and limit > given:
            said.append(f"{limit:,} samples were asked for, but the input holds only {given:,}.")
        self.notes = tuple(dict.fromkeys(said))

    def read(self, start: int, stop: int) -> Values:
        return {index: feed.read(start, stop) for index, feed in self._feeds.items()}

    def sources(self) -> list[str] | None:
        return next(iter(self._feeds.values())).sources()[: self.count]

    def unrounded(self, start: int, stop: int) -> Values:
        feeds = self._feeds.items()
        return {index: feed.unrounded(start, stop) for index, feed in feeds if feed.quantizes}


def samples_in(found: Shape, wanted: Shape) -> int | None:
    """None if the shapes do not fit. The sample axis is optional, and so is any axis of size 1."""
    if _squeezed(found) == _squeezed(wanted):
        return 1
    return found[0] if found and _squeezed(found[1:]) == _squeezed(wanted) else None


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _percent(clipped: int, total: int) -> str:
    if not clipped:
        return "none were clipped"
    return f"{100 * clipped / total:.3g}% of the values were clipped"

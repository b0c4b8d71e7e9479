"""The usual mistakes in an input's values: their sign, byte order, zero point and scale."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.operand import Format
from kernels_ref.rounding import round_half_away
from workbench.inputs.samples.images import IMAGENET_DEVIATION, IMAGENET_MEAN, Layout, layout_of
from workbench.judging.app_faults.mistake import IN_TURN, Mistake

_FACTORS = (2, 255, 256, 32768)


def in_values(tensor: Tensor, meant: Array, unrounded: Array | None) -> Iterator[Mistake]:
    """`unrounded` are the user's floats, where `meant` was quantized from them."""
    name, dtype = f'"{tensor.name}"', meant.dtype
    if dtype.kind not in "iuf":
        return
    # First, or one of the many mistakes that can end in a constant would take the blame.
    levels = (*tensor.dtype.limits, Format(tensor).zero) if _has_one_scale(tensor) else ()
    for level in dict.fromkeys((0, *levels)):
        account = f"left {name} at {level} throughout, by not filling it or by a far wrong scale"
        yield Mistake(
            "input", account, quantizing_line(tensor), partial(np.full_like, fill_value=level)
        )
    account = f"filled {name} once, and ran the same sample every time"
    yield Mistake("sample-order", account, IN_TURN, lambda x: x[:1].repeat(len(x), axis=0))
    if dtype.kind != "f" and dtype.itemsize <= 2:
        other = f"{'u' * (dtype.kind == 'i')}int{8 * dtype.itemsize}"
        cure = f"input[i] = ({dtype}_t)(data[i] {'-+'[dtype.kind == 'u']} {sign_bit(dtype)});"
        account = f"fed {other} bytes to the {dtype} input {name}"
        yield Mistake("signedness", account, cure, other_sign)
        for rounded in other_roundings(tensor, unrounded):
            # One step there can be the whole range here.
            yield Mistake("signedness", account, cure, partial(_first, other_sign(rounded)))
    if dtype.itemsize > 1:
        account = f"fed {name} with the bytes of each value in reverse order"
        cure = f'x = np.frombuffer(data, ">{dtype.str[1:]}").astype(np.{dtype})'
        yield Mistake("byte-order", account, cure, np.ndarray.byteswap)
    if tensor.is_quantized and _has_one_scale(tensor):
        yield from _quantizing(tensor, unrounded)
    if dtype.kind == "f" or _has_one_scale(tensor):
        yield from _scaling(tensor, meant, unrounded)


def other_roundings(tensor: Tensor, unrounded: Array | None) -> Iterator[Array]:
    """What sound apps make of the same floats: ties to even, or a cast that cuts toward zero."""
    if unrounded is not None and _has_one_scale(tensor):
        form = Format(tensor)
        steps = unrounded.astype(np.float32) / form.scale
        for whole in (np.rint(steps) + form.zero, np.trunc(steps + form.zero)):
            yield _stored(tensor, whole)


def _first(samples: Array, like: Array) -> Array:
    return samples[: len(like)]


def sign_bit(dtype: np.dtype[np.generic]) -> int:
    return 1 << 8 * dtype.itemsize - 1


def other_sign(values: Array) -> Array:
    return (values.astype(np.int64) + sign_bit(values.dtype)).astype(values.dtype)


def quantizing_line(tensor: Tensor, real: str = "x[i]") -> str:
    if not _has_one_scale(tensor):
        return f"input[i] = {real};"
    (low, high), form = tensor.dtype.limits, Format(tensor)
    steps = f"roundf({real} / {form.scale:#.9g}f) {'+-'[form.zero < 0]} {abs(form.zero)}"
    return f"input[i] = fminf(fmaxf({steps}, {low}), {high});"


def _has_one_scale(tensor: Tensor) -> bool:
    scales = tensor.quant.scale if tensor.quant and tensor.is_quantized else np.zeros(0)
    return scales.size == 1 and 0 < scales[0] < np.inf


def _real(tensor: Tensor, unrounded: Array | None, values: Array) -> Array:
    """`values` are the first of the samples that were meant."""
    if unrounded is not None:
        return unrounded[: len(values)].astype(np.float32)
    if not tensor.is_quantized:
        return values
    return (values.astype(np.float32) - Format(tensor).zero) * Format(tensor).scale


def _stored(tensor: Tensor, steps: Array, wraps: bool = False) -> Array:
    """A C cast wraps where careful code clamps."""
    steps = np.clip(steps, *((-(2.0**40), 2.0**40) if wraps else tensor.dtype.limits))
    return np.asarray(steps.astype(np.int64).astype(tensor.dtype.numpy))


def _quantized(tensor: Tensor, real: Array, wraps: bool = False) -> Array:
    if not tensor.is_quantized:
        return real.astype(tensor.dtype.numpy)
    form = Format(tensor)
    steps = np.clip(real.astype(np.float32) / form.scale, -(2.0**40), 2.0**40)
    return _stored(tensor, round_half_away(steps) + form.zero, wraps)


def _quantizing(tensor: Tensor, unrounded: Array | None) -> Iterator[Mistake]:
    name, form, cure = f'"{tensor.name}"', Format(tensor), quantizing_line(tensor)
    real = partial(_real, tensor, unrounded)

    def with_zero(times: int, wraps: bool, values: Array) -> Array:
        return _stored(
            tensor, round_half_away(real(values) / form.scale) + times * form.zero, wraps
        )

    def cast(to_whole: Callable[[Array], Array], wraps: bool, values: Array) -> Array:
        return _stored(tensor, to_whole(real(values)), wraps)

    for wraps in (False, True):
        for times, did in ((0, "left out"), (2, "doubled"), (-1, "subtracted")):
            account = f"{did} the zero point of {name}, which is {form.zero}"
            yield Mistake("zero-point", account, cure, partial(with_zero, times, wraps))
        for to_whole in (np.trunc, round_half_away):
            account = f"cast real values to {tensor.dtype} for {name}, without quantizing them"
            yield Mistake("input-scale", account, cure, partial(cast, to_whole, wraps))
    account = f"multiplied by the scale of {name}, where it must divide"
    yield Mistake(
        "input-scale", account, cure, lambda x: _quantized(tensor, real(x) * form.scale**2)
    )


@dataclass(frozen=True)
class _Normalization:
    """real = (pixel − mean) / deviation"""

    name: str
    mean: Array | float
    deviation: Array | float
    formula: str


_NORMALIZATIONS = (
    _Normalization("0..1", 0, 255, "pixel[i] / 255.0f"),
    _Normalization("-1..1", 127.5, 127.5, "(pixel[i] / 127.5f - 1)"),
    _Normalization(
        "ImageNet's mean and deviation",
        255 * np.array(IMAGENET_MEAN),
        255 * np.array(IMAGENET_DEVIATION),
        "(pixel[i] / 255.0f - mean[c]) / deviation[c]",
    ),
    _Normalization("0..255", 0, 1, "pixel[i]"),
    _Normalization("-128..127", 128, 1, "(pixel[i] - 128)"),
)
_BY_128 = _Normalization("(pixel - 128) / 128", 128, 128, "((pixel[i] - 128) / 128.0f)")
"""Only a float input tells it from -1..1."""


def _scaling(tensor: Tensor, meant: Array, unrounded: Array | None) -> Iterator[Mistake]:
    name, layout = f'"{tensor.name}"', layout_of(tensor.shape)
    real = partial(_real, tensor, unrounded)
    slack = float(Format(tensor).scale) if tensor.is_quantized else 0
    overflows = (False, True) if tensor.is_quantized else (False,)

    def pixels(right: _Normalization, values: Array) -> Array:
        found = real(values) * _by_channel(right.deviation, layout) + _by_channel(
            right.mean, layout
        )
        whole = np.rint(found)
        return np.asarray(whole if np.abs(found - whole).max(initial=0) < 0.1 else found)

    def renormalized(right: _Normalization, wrong: _Normalization, wraps: bool, x: Array) -> Array:
        centred = pixels(right, x) - _by_channel(wrong.mean, layout)
        return _quantized(tensor, centred / _by_channel(wrong.deviation, layout), wraps)

    def scaled(factor: float, wraps: bool, values: Array) -> Array:
        return _quantized(tensor, real(values) * np.float32(factor), wraps)

    usable = [
        n for n in _NORMALIZATIONS if not np.ndim(n.mean) or (layout and layout.channels == 3)
    ]
    # The narrowest range that holds the samples is taken for the one that the model wants.
    holding = (
        n
        for n in usable
        if np.abs(pixels(n, meant) - 127.5).max(initial=0) <= 128 + slack * np.max(n.deviation)
    )
    if right := next(holding, None):
        cure = quantizing_line(tensor, right.formula)
        for wrong in usable + [_BY_128] * tensor.dtype.is_float:
            account = f"scaled {name} by {wrong.name}, where the samples are scaled by {right.name}"
            for wraps in overflows:
                yield Mistake(
                    "input-scale", account, cure, partial(renormalized, right, wrong, wraps)
                )
    for factor in _FACTORS:
        for by, size, sign in ((factor, "large", "/"), (1 / factor, "small", "*")):
            account = f"fed {name} values that are {factor} times too {size}"
            cure = quantizing_line(tensor, f"x[i] {sign} {factor}.0f")
            yield Mistake("input-scale", account, cure, partial(scaled, by, False))


def _by_channel(numbers: Array | float, layout: Layout | None) -> Array | float:
    is_planar = np.ndim(numbers) and layout and layout.channels_first
    return np.reshape(numbers, (-1, 1, 1)) if is_planar else numbers

"""An 8-bit SOFTMAX out of tables and pinned layers, since no scale makes its rules agree.

e = exp(x − max x)     looked up, in two digits
S = Σ e                summed by a convolution, whose channels each cover a stretch of S
r = 1 / S              the stretches are joined into one byte, and that is looked up
y = e · r
"""

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Op, Quant
from workbench.pinning.rewriting.draft import Draft, Unfit
from workbench.pinning.rewriting.functions import look_up, positions, signed, signed_output
from workbench.pinning.rewriting.layers import add_layer
from workbench.pinning.rewriting.multipliers import TIE_FREE
from workbench.pinning.rewriting.rounding import nearest_with

_BASE = 63
"""Of the exponential's two digits: the ratio of the largest even weight to the smallest."""
_ONE = 2 * 255 * _BASE
"""The accumulator for S = 1."""
_STRETCH = 1 / 12
"""The width of a stretch in 1 / √S, in which a chord misses 1 / S by the same amount everywhere."""
_PRIME = 127
"""e is held in 2 · 127ths. So e · r is a tie only if either is 127, and the tables avoid that."""

_FRACTION = Quant.of(1 / 255, -128)
_PROBABILITY = Quant.of(1 / 256, -128)


def softmax(draft: Draft, op: Op) -> None:
    x, y = op.inputs[0], op.outputs[0]
    given, result = draft.tensors[x], draft.format(y)
    signature = given.shape_signature or ()
    if signature[-1:] == (-1,) or not given.size:
        raise Unfit("it can be rewritten only for rows of a fixed length")
    usual = 1 / 256, result.dtype.limits[0]
    if result.dtype.bits != 8 or (float(result.scale), result.zero) != usual:
        raise Unfit("only the usual 8-bit output, in 256ths, can be rewritten")
    rows, depth = given.size // given.shape[-1], given.shape[-1]
    logits = draft.reshape(x, draft.derived(x, "rows", (rows, 1, depth)))
    index = positions(draft, _below_largest(draft, signed(draft, logits)))
    exponentials = np.exp(-np.arange(256) * draft.scale(x) * op.options["beta"])

    digits = np.stack(np.divmod(np.rint(exponentials * _ONE / 2), _BASE), axis=-1)
    fine = draft.derived(y, "exp_digits", (rows, 1, depth, 2), _FRACTION, DType.INT8)
    inverse = _inverse_sum(draft, look_up(draft, index, fine, digits - 128), y)
    coarse = draft.derived(y, "exp", (rows, 1, depth), Quant.of(0.5 / _PRIME, -128), DType.INT8)
    look_up(draft, index, coarse, _never_prime(exponentials * 2 * _PRIME) - 128)
    shares = draft.derived(y, "shares", (rows, 1, depth), _PROBABILITY, DType.INT8)
    draft.op("MUL", [coarse, inverse], [shares])
    with signed_output(draft, y) as output:
        if -1 in signature[1:]:
            sizes = draft.tensor(draft.name(y, "shape"), DType.INT32, [len(signature)])
            draft.op("SHAPE", [x], [sizes], out_type="INT32")
            draft.op("RESHAPE", [shares, sizes], [output])
        else:
            draft.reshape(shares, output)


def _below_largest(draft: Draft, x: int) -> int:
    largest = draft.derived(x, "max", (draft.tensors[x].shape[0], 1, 1))
    draft.op("REDUCE_MAX", [x, draft.integers(largest, "axis", [2])], [largest], keep_dims=True)
    below = draft.derived(x, "below_max", quant=Quant.of(draft.scale(x), -128))
    draft.op("SUB", [largest, x], [below], pot_scale_int16=False)
    return below


def _inverse_sum(draft: Draft, digits: int, y: int) -> int:
    rows, _, depth, _ = draft.tensors[digits].shape
    knots = _knots(depth)
    multipliers, remainders = TIE_FREE.at_least(255 / np.diff(knots) * (1 - 2.0**-20))
    count = len(multipliers)
    weights = np.broadcast_to([2 * _BASE, 2], (count, 1, depth, 2))
    stretches = draft.derived(y, "stretches", (rows, 1, 1, count), _FRACTION, DType.INT8)
    bias = nearest_with(-knots[:-1], 2, remainders)
    add_layer(draft, "CONV_2D", digits, stretches, weights, multipliers, bias)

    # Each stretch gets about as many of the 256 levels as 1 / S falls over it.
    falls = 255 * (1 - _ONE / knots) / (1 - _ONE / knots[-1])
    multiplier, remainder = TIE_FREE.at_least(np.diff(falls).max() / 255 / 124)
    levels = 2 * np.floor(falls / (2 * 255 * multiplier))
    joined = draft.derived(y, "sum", (rows, 1, 1, 1), Quant.of(1, -128), DType.INT8)
    weights = np.diff(levels).reshape(1, 1, 1, count)
    add_layer(draft, "CONV_2D", stretches, joined, weights, multiplier, remainder)

    sums = np.interp(np.arange(256), levels * 255 * multiplier, knots) / _ONE
    index = positions(draft, draft.reshape(joined, draft.derived(joined, "row", (rows, 1, 1))))
    inverse = draft.derived(y, "inverse", (rows, 1, 1), _PROBABILITY, DType.INT8)
    return look_up(draft, index, inverse, _never_prime(np.minimum(256 / sums, 255)) - 128)


def _knots(depth: int) -> Array:
    """The accumulators at which the stretches meet. Past S = 256 no share reaches one step."""
    knots = [_ONE]
    while len(knots) == 1 or knots[-1] < _ONE * min(depth, 256):
        wanted = _ONE / max((_ONE / knots[-1]) ** 0.5 - _STRETCH, 1e-3) ** 2 - knots[-1]
        knots.append(knots[-1] + 255 * round(1 / float(TIE_FREE.at_least(255 / wanted)[0])))
    return np.array(knots, np.float64)


def _never_prime(values: Array) -> Array:
    rounded = np.rint(values)
    return np.where(rounded == _PRIME, _PRIME + np.where(values < _PRIME, -1, 1), rounded)

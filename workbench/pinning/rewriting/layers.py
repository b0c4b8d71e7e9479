"""Pins a layer by rounding its weights and bias again, to a multiplier that leaves no doubt."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array, DType
from flatbuf.model import Op, Quant, Tensor
from flatbuf.roles import LAYERS, bias_of, channel_axis
from kernels_ref.operand import Format, Operand
from kernels_ref.registry import INT8S
from workbench.pinning.rewriting.draft import Draft
from workbench.pinning.rewriting.multipliers import NUDGED, SHORT, TIE_FREE, UNBIASED, WHOLE, Form
from workbench.pinning.rewriting.rounding import balanced, best_fit, nearest_with

_ACCUMULATOR_ROOM = 0.9 * 2**31


def has_plain_weights(draft: Draft, op: Op) -> bool:
    """Whether this is an integer layer whose weights and bias can be rounded again."""
    if op.code not in LAYERS or op in draft.unknown or not draft.is_constant(op.inputs[1]):
        return False
    x, weights, y = (draft.tensors[i] for i in (data_of(op), op.inputs[1], op.outputs[0]))
    bias = bias_of(op)
    return (
        all(tensor.is_quantized for tensor in (x, weights, y))
        and (x.dtype.bits, y.dtype.bits) in ((8, 8), (16, 16))
        and weights.sparsity is None
        and op.options.get("weights_format", "DEFAULT") == "DEFAULT"
        and (bias is None or draft.is_constant(bias))
    )


def data_of(op: Op) -> int:
    return op.inputs[LAYERS[op.code].data]


@dataclass(frozen=True, eq=False)
class _Channels:
    """A layer's output, in steps, is (rows · x) · multipliers + offsets. Each has a channel's."""

    rows: Array
    multipliers: Array
    offsets: Array


def pin_layer(draft: Draft, op: Op, input_scale: float, margin: bool) -> Op:
    """`input_scale` is the one that the bias was stored for."""
    weights = draft.format(op.inputs[1])
    if weights.dtype.bits < 8:
        draft.record(op, f"has int8 weights now: its {weights.dtype} ones have no bit to spare")
        weights = Format(replace(weights.tensor, dtype=DType.INT8))
    y = draft.format(op.outputs[0])
    channels, form = _channels(draft, op, input_scale), _form(op, y, margin)
    least = _least_multipliers(channels, weights, narrow_sums=y.dtype in INT8S)
    per_channel = weights.scales.size > 1
    chosen, remainders = best_fit(channels.rows, channels.multipliers, least, form, per_channel)
    is_large = least > form.multipliers[-1]
    chosen = np.where(is_large, WHOLE.at_least(least)[0], chosen)
    spacing, remainders = np.where(is_large, 1, form.spacing), np.where(is_large, 0, remainders)

    factors = (channels.multipliers / chosen / spacing).astype(np.float32)[:, None]
    below, above = ((side // spacing)[:, None].astype(np.float32) for side in _room(weights))
    taps = prod(weights.tensor.shape[1:3]) if op.code == "CONV_2D" else 1
    rows = np.clip(balanced(channels.rows * factors, taps), -below, above).astype(np.int32)
    scales = chosen[: weights.scales.size] * (float(y.scale) / draft.scale(data_of(op)))
    pinned = _stored(op, weights, rows * spacing[:, None].astype(np.int32), scales)
    return _replaced(
        draft, op, pinned, nearest_with(channels.offsets / chosen, spacing, remainders)
    )


def _channels(draft: Draft, op: Op, input_scale: float) -> _Channels:
    weights, bias = draft.tensors[op.inputs[1]], bias_of(op)
    centred = Operand(weights, np.asarray(weights.data)).centred(np.float32)
    rows = np.moveaxis(centred, channel_axis(op, centred.ndim), 0)
    steps = np.broadcast_to(Format(weights).scales, len(rows)).astype(np.float64)
    steps /= draft.scale(op.outputs[0])
    stored = 0 if bias is None else np.asarray(draft.tensors[bias].data).ravel()
    multipliers, offsets = steps * draft.scale(data_of(op)), stored * steps * input_scale
    return _Channels(rows.reshape(len(rows), -1), multipliers, offsets)


def _room(weights: Format) -> tuple[int, int]:
    """How far weights may lie below and above their zero point. Kernels rely on −128 being out."""
    low, high = weights.dtype.limits
    zeros = weights.zero_points
    return max(int(zeros.min()) - max(low, -high), 0), high - int(zeros.max())


def _least_multipliers(channels: _Channels, weights: Format, *, narrow_sums: bool) -> Array:
    """Under these the weights just fit their type, and the sums 32 bits if they must."""
    below, above = (max(side, 1) for side in _room(weights))
    rows = channels.rows
    least = channels.multipliers * np.maximum(-rows.min(axis=1) / below, rows.max(axis=1) / above)
    if narrow_sums:
        reach = np.abs(channels.offsets) + 255 * channels.multipliers * np.abs(rows).sum(axis=1)
        least = np.maximum(least, reach / _ACCUMULATOR_ROOM)
    # A multiplier that is right but for its scale's last bits stays as it is.
    least *= 1 - 2.0**-18
    return np.asarray(least if weights.scales.size > 1 else np.full_like(least, least.max()))


def _stored(op: Op, weights: Format, rows: Array, scales: Array) -> Tensor:
    tensor = weights.tensor
    assert tensor.quant
    axis = channel_axis(op, len(tensor.shape))
    stored = (rows + weights.zero_points[:, None].astype(np.int32)).astype(tensor.dtype.numpy)
    by_channel = stored.reshape(len(rows), *tensor.shape[:axis], *tensor.shape[axis + 1 :])
    data = np.ascontiguousarray(np.moveaxis(by_channel, 0, axis))
    quant = Quant(scales.astype(np.float32), tensor.quant.zero_point, tensor.quant.dimension)
    return replace(tensor, data=data, quant=quant, drawn=None)


def _form(op: Op, y: Format, margin: bool) -> Form:
    activation = op.options.get("fused_activation_function", "NONE")
    keeps_all_bits = not margin and y.limits(activation)[0] >= y.zero
    if y.dtype is DType.INT16:
        return Form(SHORT.multipliers) if keeps_all_bits else SHORT
    if keeps_all_bits:
        return NUDGED
    return UNBIASED if LAYERS[op.code].bias is None else TIE_FREE


def _replaced(draft: Draft, op: Op, weights: Tensor, bias: Array) -> Op:
    """Constants that another layer shares are left to it."""
    at, old_bias = LAYERS[op.code].bias, bias_of(op)
    name = draft.name(op.outputs[0], "bias") if old_bias is None else draft.tensors[old_bias].name

    def build() -> None:
        draft.release(op.inputs[1], *([] if old_bias is None else [old_bias]))
        inputs, options = [*op.inputs], dict(op.options)
        inputs[1] = draft.add(weights)
        if at is not None:
            inputs[at:] = [_bias(draft, name, data_of(op), inputs[1], bias)]
            if options.get("quantized_bias_type") == "INT32":
                options["quantized_bias_type"] = draft.tensors[inputs[at]].dtype.name
        draft.ops.append(replace(op, inputs=tuple(inputs), options=options))

    return draft.substitute(op, build)[0]


def _bias(draft: Draft, name: str, x: int, weights: int, values: Array) -> int:
    # With 64-bit sums, the rules of a 16-bit layer are down to two.
    dtype = DType.INT64 if draft.tensors[x].dtype is DType.INT16 else DType.INT32
    quant = Quant.of(draft.format(x).scale * draft.format(weights).scales)
    return draft.constant(name, np.clip(values, *dtype.limits), quant, dtype)


def add_layer(
    draft: Draft,
    code: str,
    x: int,
    y: int,
    weights: Array,
    multipliers: ArrayLike,
    bias: ArrayLike,
    **options: Any,
) -> int:
    """A new convolution, given in integers. It has no padding unless the options say so."""
    axis = LAYERS[code].channel_axis
    scales = np.multiply(multipliers, draft.scale(y) / draft.scale(x))
    quant = Quant.of(scales, 0, axis if scales.size > 1 else 0)
    stored = draft.constant(draft.name(y, "weights"), weights, quant, draft.tensors[x].dtype)
    offsets = np.broadcast_to(bias, weights.shape[axis])
    inputs = [x, stored, _bias(draft, draft.name(y, "bias"), x, stored, offsets)]
    draft.op(code, inputs, [y], **{"padding": "VALID", **options})
    return y

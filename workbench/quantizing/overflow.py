"""Mends the scales that the quantizer makes too small: a bias overflows, or a block's is zero.

A channel that training has nearly switched off has tiny weights, and so a tiny scale. Its bias is
counted in steps of that scale, and the quantizer clamps it to 32 bits.
"""

from dataclasses import replace

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Model
from workbench.accuracy.reals import step_of
from workbench.quantizing.layers import Rounded, Stored, bias_scales

_SUM_BITS = {DType.INT32: 31, DType.INT64: 47}
"""By the type of the bias. Rescaling a 64-bit sum takes 16 bits more."""
_CLAMPED_AT = (1 << 31) - 128
"""The last float32 under 2^31."""
_LEAST_MULTIPLIER = 2.0**-30


def within_range(stored: Stored, rounded: Rounded) -> Rounded:
    """Doubles the scales of the channels that could overflow, until they cannot."""
    if not (stored.bias and rounded.bias is not None and stored.bias.dtype in _SUM_BITS):
        return rounded
    weights, limit = stored.layer.weights, 1 << _SUM_BITS[stored.bias.dtype]
    if (np.abs(_bias_steps(stored, rounded)) >= _CLAMPED_AT).any():
        rounded = replace(rounded)  # A copy is stored anew, and 64 bits may well hold it.
    while (over := (_largest_sums(stored, rounded) >= limit) | _vanishes(stored, rounded)).any():
        if len(rounded.scales) == 1:
            over[:] = True
        scales = rounded.scales * np.where(over[: len(rounded.scales), None], 2, 1).astype("f4")
        steps = rounded.steps.copy()
        # Rounding by error may have clipped the largest weights.
        most = (1 << stored.grid.bits - 1) - 1
        steps[over] = np.rint(weights / scales)[over].clip(-most, most)
        rounded = replace(rounded, steps=steps, scales=scales)
    return rounded


def with_positive_blocks(model: Model) -> Model:
    """A block of zeros, or of next to nothing, gets a scale of zero, which XNNPACK refuses."""
    graphs = []
    for graph in model.graphs:
        tensors = list(graph.tensors)
        for index, weights in enumerate(graph.tensors):
            if weights.quant and (blocks := weights.quant.blocks) and weights.data is not None:
                scales = graph.tensors[blocks.scales]
                assert scales.data is not None
                is_idle = (
                    (scales.data == 0).reshape(*weights.shape[:-1], -1).repeat(blocks.size, -1)
                )
                if is_idle.any():
                    least = np.finfo(scales.data.dtype).smallest_subnormal
                    tensors[blocks.scales] = replace(scales, data=scales.data.clip(least, None))
                    tensors[index] = replace(weights, data=np.where(is_idle, 0, weights.data))
        graphs.append(replace(graph, tensors=tuple(tensors)))
    return replace(model, graphs=tuple(graphs))


def _bias_steps(stored: Stored, rounded: Rounded) -> Array:
    assert rounded.bias is not None
    return np.asarray(rounded.bias / bias_scales(stored, rounded.scales).astype(np.float64))


def _vanishes(stored: Stored, rounded: Rounded) -> Array:
    """Whether a 64-bit bias would be lost, since its multiplier is zero in fixed point."""
    multipliers = bias_scales(stored, rounded.scales) / (step_of(stored.output) or 1)
    bias = np.abs(_bias_steps(stored, rounded))
    return np.asarray((multipliers < _LEAST_MULTIPLIER) & (bias >= _CLAMPED_AT) & np.isfinite(bias))


def _largest_sums(stored: Stored, rounded: Rounded) -> Array:
    """For each channel, over every input. A bias that is not finite has no cure."""
    assert stored.data.quant
    low, high = np.array(stored.data.dtype.limits) - stored.data.quant.zero_point[0]
    positive = rounded.steps.clip(0, None).sum(1, dtype=np.int64)
    negative = rounded.steps.clip(None, 0).sum(1, dtype=np.int64)
    bias = np.nan_to_num(np.rint(_bias_steps(stored, rounded)), posinf=0, neginf=0)
    greatest, least = positive * high + negative * low, positive * low + negative * high
    return np.asarray(np.maximum(bias + greatest, -(bias + least)))

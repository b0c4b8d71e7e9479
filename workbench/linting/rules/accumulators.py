"""Proofs from a layer's real weights: they hold for every input that its type can express."""

from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import Array
from flatbuf.roles import CELLS, LAYERS
from kernels_ref.errors import Unsupported
from kernels_ref.rounding import round_half_away
from workbench.linting.layers import Layer
from workbench.linting.recurrent import recurrent_bound
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node
from workbench.linting.wording import in_channels, power

_FLOAT32_BITS = 24
# The rescaling of a 64-bit accumulator multiplies it by 16 bits more (common.cc).
_USABLE_BITS = {32: 31, 64: 47}


def exceeds(layer: Layer, bits: int) -> Array:
    """Per channel, whether the accumulator can leave [−2^bits, 2^bits)."""
    accumulator = layer.accumulator
    return np.asarray((accumulator.least < -(1 << bits)) | (accumulator.greatest >= 1 << bits))


@rule(
    "accumulator-overflow",
    Severity.ERROR,
    Node,
    remedy="Split the layer along its depth, or widen the weights' scale. With an int16 input, "
    "an int64 bias selects 64-bit sums.",
    is_fault=lambda node: isinstance(node, Layer),
    rank_by="bound",
)
def accumulator_overflow(node: Node) -> Iterator[Hit]:
    """Some input takes a layer's accumulator past 32 bits, or a 64-bit one past the 48 that its
    rescaling has room for. A warning for a recurrent cell, whose bound may be out of reach."""
    if isinstance(node, Layer):
        bits = _USABLE_BITS[node.accumulator.bits]
        if (over := exceeds(node, bits)).any():
            yield _past(node, bits, over)
    elif node.code in CELLS:
        if (bound := recurrent_bound(node) or 0) >= 1 << 31:
            message = f"has an accumulator that may reach {bound:,}, past {power(31)}"
            yield Hit(message, None, Severity.WARNING, bound=bound, limit=1 << 31)
    elif node.code == "CUSTOM" and any(value.tensor.is_quantized for value in node.inputs):
        raise Unsupported("a custom operator's arithmetic is not known")


@rule(
    "accumulator-bound",
    Severity.NOTE,
    Node,
    (*LAYERS, *CELLS),
    remedy="",
    rank_by="bound",
)
def accumulator_bound(node: Node) -> Iterator[Hit]:
    """The proof that an accumulator cannot overflow, with its bound and both limits."""
    if not isinstance(node, Layer):
        bound = recurrent_bound(node) if node.code in CELLS else None
        if bound is not None and bound < 1 << 31:
            yield _proof(bound, 31)
    elif not exceeds(node, bits := _USABLE_BITS[node.accumulator.bits]).any():
        is_partial = node.bias and node.rescales and not node.bias.is_constant
        caveat = ". The bias is not a constant, and is left out" if is_partial else ""
        yield _proof(int(node.accumulator.magnitude.max()), bits, caveat)


@rule(
    "accumulator-float32",
    Severity.NOTE,
    Layer,
    remedy="This matters only to a backend that sums integers in float32: split the layer along "
    "its depth, or expect its sums to be rounded.",
    rank_by="bound",
)
def accumulator_float32(layer: Layer) -> Iterator[Hit]:
    """Some input takes a layer's accumulator past 2^24, where float32 stops being exact."""
    if (over := layer.accumulator.magnitude > 1 << _FLOAT32_BITS).any():
        yield _past(layer, _FLOAT32_BITS, over)


@rule(
    "dead-channel",
    Severity.NOTE,
    Layer,
    remedy="Its weights are zero, or too small to move the output by a step. Prune the channel, "
    "or check how the weights were quantized.",
    rank_by="count",
)
def dead_channel(layer: Layer) -> Iterator[Hit]:
    """No input moves an output channel by a step. A warning if that is so for every channel."""
    if layer.rescales:
        yield from _channels(_constant(layer) & _inert(layer), "is the same for every input")
    else:
        accumulator = layer.accumulator
        yield from _channels(accumulator.least == accumulator.greatest, "has only zeros as weights")


@rule(
    "saturated-channel",
    Severity.NOTE,
    Layer,
    remedy="The bias outweighs whatever the input can add. Widen the output's range, or prune a "
    "channel that its activation always switches off.",
    rank_by="count",
)
def saturated_channel(layer: Layer) -> Iterator[Hit]:
    """An output channel is clamped for every input. A warning if that is so for every channel."""
    if layer.rescales:
        yield from _channels(_constant(layer) & ~_inert(layer), "is clamped for every input")


def _constant(layer: Layer) -> Array:
    """Per channel, whether the output has only one value."""
    limits = layer.output.format.limits(layer.activation)
    least, greatest = (round_half_away(end.clip(*limits)) for end in layer.output_range)
    return np.asarray(least == greatest)


def _inert(layer: Layer) -> Array:
    """Per channel, whether the input's whole effect is under a step, even without the clamp."""
    least, greatest = layer.output_range
    return np.asarray(greatest - least < 1)


def _channels(chosen: Array, what: str) -> Iterator[Hit]:
    if chosen.any():
        severity = Severity.WARNING if chosen.all() else Severity.NOTE
        channels = np.flatnonzero(chosen)
        message = what + in_channels(chosen)
        yield Hit(message, None, severity, count=channels.size, channels=channels)


def _past(layer: Layer, bits: int, over: Array) -> Hit:
    bound = int(layer.accumulator.magnitude.max())
    message = f"has an accumulator that can reach {bound:,}, past {power(bits)}{in_channels(over)}"
    return Hit(message, bound=bound, limit=1 << bits, channels=np.flatnonzero(over))


def _proof(bound: int, bits: int, caveat: str = "") -> Hit:
    float32_limit = 1 << _FLOAT32_BITS
    if bound > 1 << 31:
        verdict = f"within {power(bits)}, but past {power(31)}, so it needs its 64 bits"
    else:
        side = "and within" if bound <= float32_limit else "but past"
        verdict = f"within {power(31)}, {side} float32's exact {power(_FLOAT32_BITS)}"
    message = f"has |accumulator| <= {bound:,} for every input: {verdict}{caveat}"
    return Hit(message, bound=bound, limit=1 << bits, float32_limit=float32_limit)

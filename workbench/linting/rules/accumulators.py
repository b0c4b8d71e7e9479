"""Proofs from a layer's real weights: they hold for every input that its type can express."""

from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import Unsupported
from kernels_ref.rounding import round_half_away
from workbench.linting.layers import Layer
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node
from workbench.linting.wording import in_channels, power

FLOAT32_BITS = 24
# The rescaling of a 64-bit accumulator multiplies it by 16 bits more (common.cc).
_USABLE_BITS = {32: 31, 64: 47}
_UNPROVED = ("LSTM", "RNN", "SVDF", "CONV_3D", "CONV_3D_TRANSPOSE")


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
    is_fault=True,
    rank_by="bound",
)
def accumulator_overflow(node: Node) -> Iterator[Hit]:
    """Some input takes a layer's accumulator past 32 bits, or a 64-bit one past the 48 that its
    rescaling has room for."""
    if not isinstance(node, Layer):
        _admit_other_sums(node)
        return
    bits = _USABLE_BITS[node.accumulator.bits]
    if (over := exceeds(node, bits)).any():
        bound = int(node.accumulator.magnitude.max())
        message = f"has an accumulator that can reach {bound:,}, past {power(bits)}"
        channels = np.flatnonzero(over)
        yield Hit(message + in_channels(over), bound=bound, limit=1 << bits, channels=channels)


@rule(
    "accumulator-bound",
    Severity.NOTE,
    Layer,
    remedy="",
    rank_by="bound",
)
def accumulator_bound(layer: Layer) -> Iterator[Hit]:
    """The proof that a layer's accumulator cannot overflow, with its bound and both limits."""
    bits, magnitude = _USABLE_BITS[layer.accumulator.bits], layer.accumulator.magnitude
    if exceeds(layer, bits).any():
        return
    bound = int(magnitude.max())
    message = f"has |accumulator| <= {bound:,} for every input: "
    if exceeds(layer, 31).any():
        message += f"within {power(bits)}, but past {power(31)}, so it needs its 64 bits"
    else:
        side = "and within" if bound <= 1 << FLOAT32_BITS else "but past"
        message += f"within {power(31)}, {side} float32's exact {power(FLOAT32_BITS)}"
    if layer.bias and layer.rescales and not layer.bias.is_constant:
        message += ". The bias is not a constant, and is left out"
    limits = {"limit": 1 << bits, "float32_limit": 1 << FLOAT32_BITS}
    yield Hit(message, None, None, bound=bound, channel=magnitude.argmax(), **limits)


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
    magnitude = layer.accumulator.magnitude
    if (over := magnitude > 1 << FLOAT32_BITS).any():
        bound, limit = int(magnitude.max()), 1 << FLOAT32_BITS
        message = f"has an accumulator that can reach {bound:,}, past {power(FLOAT32_BITS)}"
        yield Hit(
            message + in_channels(over), bound=bound, limit=limit, channels=np.flatnonzero(over)
        )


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
        limits = layer.output.format.limits(layer.activation)
        least, greatest = (round_half_away(end.clip(*limits)) for end in layer.output_range)
        is_flat = (least == greatest) | (layer.accumulator.least == layer.accumulator.greatest)
        yield from _channels(is_flat & ~_saturated(layer), "is the same for every input")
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
        yield from _channels(_saturated(layer), "is clamped for every input")


def _saturated(layer: Layer) -> Array:
    least, greatest = layer.output_range
    low, high = layer.output.format.limits(layer.activation)
    return np.asarray((greatest < low) | (least > high))


def _channels(chosen: Array, what: str) -> Iterator[Hit]:
    if chosen.any():
        severity = Severity.WARNING if chosen.all() else Severity.NOTE
        channels = np.flatnonzero(chosen)
        message = what + in_channels(chosen)
        yield Hit(message, None, severity, count=channels.size, channels=channels)


def _admit_other_sums(node: Node) -> None:
    """Other operators sum products of integers too, and the report must not imply a proof."""
    if any(value.tensor.is_quantized for value in node.inputs):
        if node.code == "CUSTOM":
            raise Unsupported("a custom operator's arithmetic is not known")
        if node.code.endswith(_UNPROVED):
            raise Unsupported(f"there is no proof for the sums inside {node.code}")

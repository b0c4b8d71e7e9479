"""Multipliers that do not fit the fixed-point form, or the kernel that applies them."""

from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.roles import LAYERS
from kernels_ref.registry import INT8S, QUANTIZED
from kernels_ref.rounding import Multiplier
from workbench.linting.layers import Layer
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node
from workbench.linting.wording import in_channels, power

_RECTIFIERS = ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "LEAKY_RELU")
_ONE_INPUT = (*_RECTIFIERS, "ABS", "MEAN", "QUANTIZE")
_SUMS = ("ADD", "SUB", "SQUARED_DIFFERENCE")
_COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_XNNPACK_LIMIT = 256
_WIDEN = "The output's scale is far too fine. Calibrate on samples that make the output vary."


@rule(
    "multiplier-underflow",
    Severity.NOTE,
    Node,
    (*LAYERS, *_ONE_INPUT, *_SUMS, "MUL"),
    remedy="The result is always the zero point. Check the output's range, widen the weights' "
    "scale, or prune the channel.",
    rank_by="count",
)
def multiplier_underflow(node: Node) -> Iterator[Hit]:
    """A multiplier is under 2^-32, so that its fixed-point form is 0. A warning if that is so for
    every channel, or if it loses a step."""
    if (multiplier := _multiplier(node)) is None:
        return
    real = np.atleast_1d(multiplier.real)
    if (flushed := (multiplier.fixed_point[0] == 0) & (real > 0)).any():
        least, channels = real[flushed].min(), np.flatnonzero(flushed)
        message = f"has a multiplier under 2^-32{in_channels(flushed)}, down to {least:.3g}"
        # A 64-bit bias can be large enough to outweigh such a multiplier.
        lost = (node.accumulator.magnitude * real)[flushed].max() if isinstance(node, Layer) else 0
        if lost >= 1:
            message += f". That loses up to {lost:,.0f} steps"
        severity = Severity.WARNING if flushed.all() or lost >= 1 else Severity.NOTE
        yield Hit(message, None, severity, multiplier=least, count=channels.size, channels=channels)


@rule(
    "xnnpack-multiplier",
    Severity.ERROR,
    Layer,
    remedy=_WIDEN,
    rank_by="multiplier",
)
def xnnpack_multiplier(layer: Layer) -> Iterator[Hit]:
    """An 8-bit layer's multiplier is 256 or more, which XNNPACK refuses."""
    if layer.rescales and layer.output.dtype in INT8S and layer.weights.is_constant:
        real = layer.multiplier.real32
        if (over := real >= _XNNPACK_LIMIT).any():
            message = f"has a multiplier of up to {real.max():.6g}; XNNPACK refuses 256 or more"
            yield Hit(message + in_channels(over), multiplier=real.max(), limit=_XNNPACK_LIMIT)


@rule(
    "multiplier-wrap",
    Severity.ERROR,
    Node,
    (*LAYERS, *_ONE_INPUT, "MUL"),
    remedy=_WIDEN,
    is_fault=True,
    rank_by="bound",
)
def multiplier_wrap(node: Node) -> Iterator[Hit]:
    """A multiplier is 1 or more, and scaling the accumulator up by it can pass 32 bits."""
    if (multiplier := _multiplier(node)) is None:
        return
    # MultiplyByQuantizedMultiplier in common.cc: 32 bits are shifted first, and 64 narrowed last.
    is_wide = isinstance(node, Layer) and node.accumulator.bits == 64
    real, shift = np.atleast_1d(multiplier.real, multiplier.fixed_point[1])
    least, greatest = (end * (real if is_wide else 2.0**shift) for end in _accumulator(node))
    if (wraps := (shift > 0) & ((least < -(2**31)) | (greatest >= 2**31))).any():
        bounds = np.where(wraps, np.maximum(-least, greatest), 0)
        message = (
            f"wraps{in_channels(wraps)}: the multiplier {real[bounds.argmax()]:.6g} takes its "
            f"accumulator to {bounds.max():,.0f}, past {power(31)}"
        )
        yield Hit(message, bound=bounds.max(), limit=1 << 31, channels=np.flatnonzero(wraps))


@rule(
    "multiplier-range",
    Severity.ERROR,
    Node,
    (*_SUMS, *_COMPARISONS, "HARD_SWISH", "SOFTMAX", "LOG_SOFTMAX"),
    remedy="Calibrate again, since a range of almost no width gives such scales. Bring a "
    "comparison's inputs to scales under 1. In a recipe, check that SOFTMAX has a beta.",
    is_fault=True,
)
def multiplier_range(node: Node) -> Iterator[Hit]:
    """A multiplier is on the wrong side of 1, and LiteRT fails or computes garbage: 1 or more in
    ADD, SUB, SQUARED_DIFFERENCE, HARD_SWISH and comparisons, 1 or less in the softmaxes."""
    x = node.input()
    if node.code in _COMPARISONS:
        for value in node.inputs:
            if value.tensor.is_quantized and value.dtype in QUANTIZED and value.scale >= 1:
                message = f"has the scale {value.scale:.6g}, but LiteRT compares only those under 1"
                yield Hit(message, value, multiplier=value.scale, limit=1)
    elif not node.code.endswith("SOFTMAX"):
        if (multiplier := _multiplier(node)) and (real := float(multiplier.real)) >= 1:
            message = f"has an output multiplier of {real:.6g}, but LiteRT takes only those under 1"
            yield Hit(message, multiplier=real, limit=1)
    elif x.dtype in INT8S and (real := node.op.options.get("beta", 1) * x.scale * 2**26) <= 1:
        message = f"has beta * input scale * 2^26 = {real:.6g}; the reference kernels abort"
        yield Hit(f"{message} unless it is over 1", multiplier=real, limit=1)


def _accumulator(node: Node) -> tuple[Array | int, Array | int]:
    """The extremes of what the multiplier is applied to."""
    if isinstance(node, Layer):
        return node.accumulator.least, node.accumulator.greatest
    second = node.input(1).extremes if node.code == "MUL" else (1,)
    products = [a * b for a in node.input().extremes for b in second]
    return min(products), max(products)


def _multiplier(node: Node) -> Multiplier | None:
    """The factor of the operator's last rescaling, if it has one."""
    if isinstance(node, Layer):
        return node.multiplier if node.rescales else None
    if node.code in LAYERS:
        return None
    x, y = node.input(), node.output
    if x.dtype not in QUANTIZED or not y.tensor.is_quantized:
        return None
    if node.code in _SUMS:
        common = 2 * max(x.scale, node.input(1).scale)
        if node.code == "SQUARED_DIFFERENCE":
            return Multiplier.of(common**2 / 2**14 / y.scale)
        return Multiplier.of(common / 2 ** (15 if x.dtype is DType.INT16 else 20) / y.scale)
    if node.code == "HARD_SWISH":
        return Multiplier.of(x.scale / 128 / y.scale)
    second = node.input(1).scale if node.code == "MUL" else 1.0
    return Multiplier.between(x.scale, second, y.scale)


_UPPER_ENDS = {"RELU6": 6, "RELU_N1_TO_1": 1, "RELU_0_TO_1": 1}


@rule("clamp-overflow", Severity.ERROR, Node, tuple(_UPPER_ENDS), remedy=_WIDEN, is_fault=True)
def clamp_overflow(node: Node) -> Iterator[Hit]:
    """A rectifier's upper end is 2^31 steps or more, and LiteRT holds it in 32 bits."""
    y = node.output
    if y.tensor.is_quantized and (steps := _UPPER_ENDS[node.code] / y.scale + y.zero) >= 1 << 31:
        message = f"is clamped at {steps:,.0f} steps, which overflows {power(31)}"
        yield Hit(message, bound=steps, limit=1 << 31)

"""Multipliers that do not fit the fixed-point form, or the kernel that applies them."""

from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import DType
from kernels_ref.registry import INT8S, QUANTIZED
from kernels_ref.rounding import Multiplier
from workbench.linting.layers import LAYER_CODES, Layer
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node
from workbench.linting.wording import in_channels, power

_ONE_INPUT = (
    "ABS",
    "LEAKY_RELU",
    "MEAN",
    "QUANTIZE",
    "RELU",
    "RELU6",
    "RELU_0_TO_1",
    "RELU_N1_TO_1",
)
_SUMS = ("ADD", "SUB", "SQUARED_DIFFERENCE")
_XNNPACK_LIMIT = 256
_WIDEN = "The output's scale is far too fine. Calibrate on samples that make the output vary."


@rule(
    "multiplier-underflow",
    Severity.NOTE,
    Node,
    (*LAYER_CODES, *_ONE_INPUT, *_SUMS, "MUL"),
    remedy="The result is always the zero point. Check the output's range, or prune the channel.",
    rank_by="count",
)
def multiplier_underflow(node: Node) -> Iterator[Hit]:
    """A multiplier is under 2^-32, so that its fixed-point form is 0. A warning if that is so for
    every channel."""
    if (multiplier := _multiplier(node)) is None:
        return
    real = np.atleast_1d(multiplier.real)
    if (flushed := (multiplier.fixed[0] == 0) & (real > 0)).any():
        least, channels = real[flushed].min(), np.flatnonzero(flushed)
        message = f"has a multiplier under 2^-32{in_channels(flushed)}, down to {least:.3g}"
        severity = Severity.WARNING if flushed.all() else Severity.NOTE
        yield Hit(message, None, severity, multiplier=least, count=channels.size, channels=channels)


@rule(
    "multiplier-limit",
    Severity.ERROR,
    Layer,
    remedy=_WIDEN,
    rank_by="multiplier",
)
def multiplier_limit(layer: Layer) -> Iterator[Hit]:
    """An 8-bit layer's multiplier is 256 or more, which XNNPACK refuses."""
    if layer.rescales and layer.output.dtype in INT8S and layer.code != "BATCH_MATMUL":
        real = layer.multiplier.real32
        if (over := real >= _XNNPACK_LIMIT).any():
            message = f"has a multiplier of up to {real.max():.6g}; XNNPACK refuses 256 or more"
            yield Hit(message + in_channels(over), multiplier=real.max(), limit=_XNNPACK_LIMIT)


@rule(
    "multiplier-wrap",
    Severity.ERROR,
    Layer,
    remedy=_WIDEN,
    is_fault=True,
    rank_by="bound",
)
def multiplier_wrap(layer: Layer) -> Iterator[Hit]:
    """A layer's multiplier is 1 or more, and shifting the accumulator left for it can pass 32
    bits."""
    if not layer.rescales or layer.accumulator.bits != 32:
        return
    # MultiplyByQuantizedMultiplier in common.cc.
    shift, sums = layer.multiplier.fixed[1], layer.accumulator
    factor = 2.0**shift
    wraps = (shift > 0) & ((sums.least * factor < -(2**31)) | (sums.greatest * factor >= 2**31))
    if wraps.any():
        bounds = np.where(wraps, sums.magnitude * factor, 0)
        worst = bounds.argmax()
        message = (
            f"wraps{in_channels(wraps)}: for the multiplier {layer.multiplier.real[worst]:.6g}, an "
            f"accumulator of up to {sums.magnitude[worst]:,} is shifted left by {shift[worst]}, "
            f"past {power(31)}"
        )
        yield Hit(message, bound=bounds[worst], limit=1 << 31, channels=np.flatnonzero(wraps))


@rule(
    "multiplier-abort",
    Severity.ERROR,
    Node,
    (*_SUMS, "SOFTMAX", "LOG_SOFTMAX"),
    remedy="Calibrate again: one of these scales stands for a range of almost no width. In a "
    "recipe, also check that SOFTMAX has a beta.",
    is_fault=True,
)
def multiplier_abort(node: Node) -> Iterator[Hit]:
    """A multiplier of ADD, SUB, SQUARED_DIFFERENCE, SOFTMAX or LOG_SOFTMAX is on the side of 1 on
    which LiteRT aborts the process."""
    # The checks of QuantizeMultiplierSmallerThanOneExp and QuantizeMultiplierGreaterThanOne.
    if node.code in _SUMS:
        multiplier = _multiplier(node)
        real = float(multiplier.real) if multiplier else 0
        if real == 1 or (real > 1 and node.code != "SUB"):
            message = f"has an output multiplier of {real:.6g}, on which every LiteRT path aborts"
            yield Hit(message, multiplier=real, limit=1)
    elif node.input().dtype in INT8S:
        real = node.op.options.get("beta", 1) * node.input().scale * 2**26
        if real <= 1:
            message = f"has beta * input scale * 2^26 = {real:.6g}; the reference kernels abort"
            yield Hit(f"{message} unless it is over 1", multiplier=real, limit=1)


def _multiplier(node: Node) -> Multiplier | None:
    """The factor of the operator's last rescaling, if it has one."""
    if isinstance(node, Layer):
        return node.multiplier if node.rescales else None
    x, y = node.input(), node.output
    if x.dtype not in QUANTIZED or y.dtype not in QUANTIZED or not y.scale_count:
        return None
    if node.code in _SUMS:
        common = 2 * max(x.scale, node.input(1).scale)
        if node.code == "SQUARED_DIFFERENCE":
            return Multiplier.of(common**2 / 2**14 / y.scale)
        return Multiplier.of(common / 2 ** (15 if x.dtype is DType.INT16 else 20) / y.scale)
    second = node.input(1).scale if node.code == "MUL" else 1.0
    return Multiplier.between(x.scale, second, y.scale)

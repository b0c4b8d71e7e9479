"""Elementwise operators that LiteRT 2.4.1 computes wrongly. examples/faults has reproducers."""

from collections.abc import Iterator
from itertools import product, zip_longest

import numpy as np

from flatbuf.dtype import DType
from kernels_ref.numerics.fixed_point import bit_length
from kernels_ref.numerics.scales import power_of_two
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.tabulated import int16_formulas
from kernels_ref.registry import INT8S, QUANTIZED
from kernels_ref.rounding import BASELINE, Multiplier
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node
from workbench.linting.wording import grid, power

_LOW, _HIGH = DType.INT16.limits
_TABLE_SEGMENT = 128


@rule(
    "add-wrap",
    Severity.ERROR,
    Node,
    ("ADD",),
    remedy="Widen the output's range. Its scale is some hundred times finer than the inputs'.",
    is_fault=True,
    rank_by="bound",
)
def add_wrap(node: Node) -> Iterator[Hit]:
    """An 8-bit ADD can pass 16 bits before its clamp, where the builtin kernel wraps."""
    if _has_vector_loop(node):
        a, b, y = node.input(0), node.input(1), node.output
        ends = zip(a.extremes, b.extremes, strict=True)
        yield from _past_16_bits([(p * a.scale + q * b.scale) / y.scale + y.zero for p, q in ends])


@rule(
    "mul-wrap",
    Severity.WARNING,
    Node,
    ("MUL",),
    remedy="Widen the output's range. The products reach far past it.",
    is_fault=True,
    rank_by="bound",
)
def mul_wrap(node: Node) -> Iterator[Hit]:
    """An 8-bit MUL can pass 16 bits where the builtin kernel wraps: when its zero point is added,
    or at all in a uint8 broadcast."""
    if _has_vector_loop(node):
        a, b, y = node.input(0), node.input(1), node.output
        steps = [p * q * a.scale * b.scale / y.scale for p, q in product(a.extremes, b.extremes)]
        # MulElementwise saturates the product and only then adds without saturating. The uint8
        # MulSimpleBroadcast does neither.
        if y.dtype is DType.INT8 or not _broadcasts_innermost(node):
            steps = [min(max(step, _LOW), _HIGH) for step in steps]
        yield from _past_16_bits([step + y.zero for step in steps])


@rule(
    "power-of-two-scales",
    Severity.ERROR,
    Node,
    ("ADD", "SUB"),
    remedy="Set pot_scale_int16 to false.",
    is_fault=True,
)
def power_of_two_scales(node: Node) -> Iterator[Hit]:
    """An int16 ADD or SUB with `pot_scale_int16` takes a kernel that only shifts, but needs
    another scale than its larger input's, or a broadcasting ADD."""
    a, b, y = node.input(0), node.input(1), node.output
    if y.dtype is not DType.INT16 or not y.scale_count or not node.op.options["pot_scale_int16"]:
        return
    first, second, output = (power_of_two(value.format.scale) for value in (a, b, y))
    if first is None or second is None or output is None:
        return
    if max(first, second) != output:
        yield Hit(f"has the scale 2^{output}; LiteRT requires its inputs' 2^{max(first, second)}")
    elif node.code == "ADD" and a.tensor.shape != b.tensor.shape:
        yield Hit("broadcasts between power-of-two scales, on which LiteRT aborts")


@rule(
    "div-shift",
    Severity.WARNING,
    Node,
    ("DIV",),
    remedy="Multiply by a reciprocal instead, or divide in float.",
    is_fault=True,
)
def div_shift(node: Node) -> Iterator[Hit]:
    """A quantized DIV can need a shift that LiteRT cannot make, most often for a quotient near
    0."""
    a, b, y = node.input(0), node.input(1), node.output
    if y.dtype not in QUANTIZED:
        return
    shift = int(Multiplier.of(a.scale / b.scale / y.scale).fixed_point[1])
    # DivElementwise's total shift. Its sign-bit count makes a negative dividend one shorter.
    dividends, divisors = np.abs(a.possible()), np.abs(b.possible())
    shortest, longest = bit_length(np.array([max(dividends.min() - 1, 0), dividends.max()]))
    least = shift - 30 + shortest - bit_length(divisors.max())
    greatest = shift - 30 + longest - bit_length(np.maximum(divisors.min(), 1))
    if least < -31 or greatest > 0:
        needed, which = (least, "near 0") if least < -31 else (greatest, "far out of range")
        message = (
            f"can need a shift of {needed}, outside -31 to 0: LiteRT garbles quotients {which}"
        )
        yield Hit(message, shift=needed)


@rule(
    "quantized-neg",
    Severity.WARNING,
    Node,
    ("NEG",),
    remedy="Multiply by a constant of -1 instead.",
    is_fault=True,
)
def quantized_neg(node: Node) -> Iterator[Hit]:
    """A quantized NEG only negates the stored value: the lowest wraps, and scales are ignored. An
    error if they do not mirror each other."""
    x, y = node.input(), node.output
    if not x.tensor.is_quantized:
        return
    if (x.scale, -x.zero) != (y.scale, y.zero):
        message = f"must have {grid(x.scale, -x.zero)}, since LiteRT does not rescale"
        yield Hit(message, None, Severity.ERROR, scale=y.scale, expected=x.scale)
    elif x.extremes[0] + x.zero == (lowest := x.dtype.limits[0]):
        yield Hit(f"is {lowest} where the input is {lowest}, since LiteRT does not saturate")


@rule(
    "prelu-slopes",
    Severity.ERROR,
    Node,
    ("PRELU",),
    remedy="Quantize the slopes to int8.",
    is_fault=True,
)
def prelu_slopes(node: Node) -> Iterator[Hit]:
    """An int16 PRELU has int16 slopes, whose bytes LiteRT reads as int8."""
    if node.input().dtype is node.input(1).dtype is DType.INT16:
        yield Hit("is int16, but LiteRT reads the slopes as int8", node.input(1))


@rule(
    "hard-swish-shift",
    Severity.WARNING,
    Node,
    ("HARD_SWISH",),
    remedy="Narrow the output's range. HARD_SWISH never exceeds its input.",
    is_fault=True,
)
def hard_swish_shift(node: Node) -> Iterator[Hit]:
    """An 8-bit HARD_SWISH has an output scale over 512 times its input's, and is a step off."""
    if node.output.dtype in INT8S and (ratio := node.output.scale / node.input().scale) > 512:
        message = f"has {ratio:.4g} times the input's scale; over 512, LiteRT is a step off"
        yield Hit(message, ratio=ratio, limit=512)


@rule(
    "int16-table",
    Severity.WARNING,
    Node,
    ("EXP", "GELU", "LOG", "RSQRT"),
    remedy="Narrow the input's range, or widen the output's.",
    is_fault=True,
)
def int16_table(node: Node) -> Iterator[Hit]:
    """The lookup table of an int16 function overflows: in the rise between two entries, or in
    float32 while it is built."""
    x, y = node.input(), node.output
    if x.dtype is not DType.INT16 or y.dtype is not DType.INT16:
        return
    knots = np.append(np.arange(_LOW, _HIGH, _TABLE_SEGMENT), _HIGH)
    call = Call(node.model, node.graph, node.op, (y.format,))
    rises = np.abs(np.diff(int16_formulas()[BASELINE](call, Operand(x.tensor, knots))))
    if rises.max() > _HIGH:
        start = knots[rises.argmax()]
        message = f"changes by {rises.max():,} steps over the 128 inputs from {start}"
        yield Hit(f"{message}; LiteRT holds that in 16 bits", bound=rises.max(), limit=_HIGH)
    largest = np.log(np.finfo(np.float32).max * min(1, y.scale))
    if node.code == "EXP" and (reach := _HIGH * x.scale) > largest:
        message = f"has inputs up to {reach:.4g}; past {largest:.4g}, LiteRT's table holds 0"
        yield Hit(message, bound=reach, limit=largest)


@rule(
    "quantize-overflow",
    Severity.WARNING,
    Node,
    ("QUANTIZE",),
    remedy="Widen the output's range, or clamp the floats first.",
    is_fault=True,
)
def quantize_overflow(node: Node) -> Iterator[Hit]:
    """QUANTIZE has so fine a scale that a float of 1, or a constant's largest, is 2^31 steps, which
    LiteRT casts to int32 before the clamp."""
    x, y = node.input(), node.output
    if x.dtype.is_float and y.scale_count:
        reach = 1.0 if x.known is None else float(np.abs(x.known).max(initial=0))
        if reach >= (limit := 2**31 * float(y.format.scales.min())):
            message = f"passes {power(31)} steps from |x| = {limit:.4g}, where LiteRT overflows"
            yield Hit(message, bound=reach, limit=limit)


@rule(
    "softmax-depth",
    Severity.WARNING,
    Node,
    ("SOFTMAX", "LOG_SOFTMAX"),
    remedy="If nearly equal logits can occur, use the optimized kernels, or compute the SOFTMAX in "
    "float.",
    is_fault=True,
    rank_by="depth",
)
def softmax_depth(node: Node) -> Iterator[Hit]:
    """An 8-bit SOFTMAX has rows of 512 or more. The reference kernels and TFLite Micro abort when
    a row's exponentials add up to that. In LOG_SOFTMAX their sum wraps from 4,096."""
    x = node.input()
    if node.output.dtype not in INT8S or x.dtype not in INT8S:
        return
    depth = x.tensor.shape[-1]
    if node.code == "LOG_SOFTMAX" and depth >= 4096:  # The sum has 12 integer bits.
        message = f"has rows of {depth:,}; the reference kernels' sum of exponentials can wrap"
        yield Hit(message, depth=depth, limit=4096)
    # reference/softmax.h divides by 2^(23 + floor(log2 sum)), and asserts that this fits 31 bits.
    elif node.code == "SOFTMAX" and depth >= 512:
        message = (
            f"has rows of {depth:,}; the reference kernels and TFLite Micro abort if about 512 of "
            "a row's values are equal to its largest"
        )
        yield Hit(message, depth=depth, limit=512)


@rule(
    "micro-scales",
    Severity.NOTE,
    Node,
    ("RELU6", "DEQUANTIZE"),
    remedy="For TFLite Micro, keep one scale across RELU6, and dequantize per tensor.",
)
def micro_scales(node: Node) -> Iterator[Hit]:
    """TFLite Micro ignores scales that LiteRT honours: a change across RELU6, and all but the
    first of a DEQUANTIZE."""
    x, y = node.input(), node.output
    if node.code == "DEQUANTIZE":
        if x.scale_count > 1:
            yield Hit(f"has {x.scale_count} scales, but TFLite Micro reads only the first", x)
    elif x.tensor.is_quantized and (x.scale, x.zero) != (y.scale, y.zero):
        yield Hit("has another scale or zero point than the input, but TFLite Micro only clamps")


def _has_vector_loop(node: Node) -> bool:
    """The int8 loops take 16 values at a time; those for uint8 or a broadcast scalar take 8."""
    a, b, y = node.input(0), node.input(1), node.output
    width = 16 if y.dtype is DType.INT8 and a.tensor.shape == b.tensor.shape else 8
    return a.dtype in INT8S and y.dtype in INT8S and y.tensor.size >= width


def _broadcasts_innermost(node: Node) -> bool:
    """Whether one value of an input meets a whole run of the other's."""
    sizes = zip_longest(*(reversed(value.tensor.shape) for value in node.inputs), fillvalue=1)
    return next((a != b for a, b in sizes if max(a, b) > 1), False)


def _past_16_bits(extremes: list[float]) -> Iterator[Hit]:
    if outside := [round(value) for value in extremes if not _LOW <= round(value) <= _HIGH]:
        worst = max(outside, key=abs)
        message = f"can reach {worst:,} before the clamp, which the builtin kernel wraps at 16 bits"
        yield Hit(message, bound=abs(worst), limit=1 << 15)

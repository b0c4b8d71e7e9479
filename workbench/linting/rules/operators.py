"""What an operator asks of the scales of its inputs and outputs."""

from collections.abc import Iterator

from flatbuf.dtype import DType
from flatbuf.movement import CARRIED, carried_inputs, carried_outputs
from flatbuf.roles import LAYERS
from kernels_ref.registry import QUANTIZED
from workbench.linting.layers import Layer
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node, Value
from workbench.linting.wording import grid

_RESCALING = (
    *LAYERS,
    *("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MEAN", "SUM", "REDUCE_PROD"),
    *("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "LEAKY_RELU", "PRELU", "ABS"),
    *("ELU", "GELU", "HARD_SWISH", "LOGISTIC", "TANH", "EXP", "LOG", "SQRT", "RSQRT"),
    *("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"),
)
# These also take int16 as plain integers.
_PLAIN_INT16 = ("ABS", "ADD", "MUL")
# The kernels that compare the scales bit for bit, and refuse the model.
_COMPARE_SCALES = (
    *("CONCATENATION", "PACK", "UNPACK", "EXPAND_DIMS", "FILL", "MIRROR_PAD"),
    *("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "REDUCE_MAX", "REDUCE_MIN"),
)

_U8, _I8, _I16 = DType.UINT8, DType.INT8, DType.INT16
_PROBABILITY = {_U8: (1 / 256, 0), _I8: (1 / 256, -128), _I16: (1 / 32768, 0)}
_UNIT = {_U8: (1 / 128, 128), _I8: (1 / 128, 0), _I16: (1 / 32768, 0)}
_FIXED = {
    "SOFTMAX": _PROBABILITY,
    "LOGISTIC": _PROBABILITY,
    "TANH": _UNIT,
    "L2_NORMALIZATION": _UNIT,
    "LOG_SOFTMAX": {_U8: (1 / 16, 255), _I8: (1 / 16, 127)},
}
_WIDENED_SOFTMAX = 1 / 65536, -32768


@rule(
    "missing-scale",
    Severity.ERROR,
    Node,
    (*_RESCALING, "QUANTIZE", "DEQUANTIZE"),
    remedy="Give it a scale and a zero point. A min and a max alone are not read by any kernel.",
)
def missing_scale(node: Node) -> Iterator[Hit]:
    """An operator rescales an integer operand that has no scale."""
    operands = _rescaled(node)
    is_plain = all(v.dtype is DType.INT16 and not v.scale_count for v in operands)
    if is_plain and node.code in _PLAIN_INT16:
        return
    for value in operands:
        quant = value.tensor.quant
        if not value.scale_count and not (quant and quant.blocks):
            yield Hit(f"is {value.dtype}, but has no scale", value)


@rule(
    "per-channel-operand",
    Severity.ERROR,
    Node,
    _RESCALING,
    remedy="Quantize it per tensor. Where a kernel asks for one scale and finds several, LiteRT "
    "hands it 0.",
    is_fault=lambda node: node.code == "BATCH_MATMUL",
)
def per_channel_operand(node: Node) -> Iterator[Hit]:
    """An operand has several scales where the kernel reads only one."""
    weights = node.weights.index if isinstance(node, Layer) and _takes_channels(node) else None
    for value in _rescaled(node):
        if value.scale_count > 1 and value.index != weights:
            message = f"has {value.scale_count} scales, but the kernel reads one"
            yield Hit(message, value, scales=value.scale_count)


@rule(
    "same-scale",
    Severity.ERROR,
    Node,
    CARRIED,
    remedy="Give the inputs and outputs of this operator one scale and zero point, and put a "
    "QUANTIZE before or after it.",
    rank_by="max_steps",
)
def same_scale(node: Node) -> Iterator[Hit]:
    """An operator that does not rescale has different scales or zero points on its two sides.
    It is a warning if LiteRT accepts it and no value is misread by half a step."""
    first, *others = map(node.value, carried_outputs(node.op))
    if first.dtype not in QUANTIZED or first.scale_count != 1:
        return
    if (node.code, first.dtype) == ("CONCATENATION", DType.UINT8):
        return  # This kernel does rescale.
    for value in (*map(node.value, carried_inputs(node.op)), *others):
        if value.scale_count != 1 or (value.scale, value.zero) == (first.scale, first.zero):
            continue
        steps = max(
            abs((stored - value.zero) * value.scale / first.scale - (stored - first.zero))
            for stored in first.dtype.limits
        )
        refused = node.code in _COMPARE_SCALES
        message = (
            f"has {grid(value.scale, value.zero)}, but the output has "
            f"{grid(first.scale, first.zero)}. "
            + (
                "LiteRT refuses that"
                if refused
                else f"Values are misread by up to {steps:.3g} steps"
            )
        )
        severity = Severity.ERROR if refused or steps >= 0.5 else Severity.WARNING
        yield Hit(
            message, value, severity, scale=value.scale, expected=first.scale, max_steps=steps
        )


@rule(
    "fixed-scale",
    Severity.ERROR,
    Node,
    _FIXED,
    remedy="Use the required scale and zero point, and follow the operator with a QUANTIZE. "
    "Some kernels refuse any other, and some write as if it were the required one.",
)
def fixed_scale(node: Node) -> Iterator[Hit]:
    """The output of SOFTMAX, LOG_SOFTMAX, LOGISTIC, TANH or L2_NORMALIZATION does not have the
    scale and zero point that the specification fixes."""
    y = node.output
    if y.dtype not in _FIXED[node.code]:
        return
    widens = node.code == "SOFTMAX" and y.dtype.bits > node.input().dtype.bits
    scale, zero = _WIDENED_SOFTMAX if widens else _FIXED[node.code][y.dtype]
    # LiteRT allows this much for SOFTMAX and TANH (activations.cc), and nothing for the others.
    tolerance = 1e-3 * scale if node.code in ("SOFTMAX", "TANH") else 0
    if abs(y.scale - scale) > tolerance or y.zero != zero:
        message = f"has {grid(y.scale, y.zero)}; it must have 1/{1 / scale:.0f} and {zero}"
        yield Hit(message, scale=y.scale, expected=scale, zero_point=y.zero, expected_zero=zero)


def _rescaled(node: Node) -> list[Value]:
    """The operands whose scales the kernel reads."""
    if isinstance(node, Layer) and node.output.dtype is DType.INT32:
        return []
    narrow = [v for v in (*node.inputs[:3], *node.outputs) if v.dtype.is_integer]
    return list({v.index: v for v in narrow if v.dtype.bits <= 16}.values())


def _takes_channels(layer: Layer) -> bool:
    """Whether the kernel has a per-channel form for these types."""
    if layer.code == "BATCH_MATMUL":
        return layer.x.dtype.is_float
    return layer.x.dtype is not DType.UINT8

"""Sorts an operator into its class. The probe and the prediction both go by this.

A trait is a condition on which LiteRT or XNNPACK picks another kernel. Each names its source.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import prod

import numpy as np

from flatbuf.dtype import DType
from flatbuf.model import ABSENT
from kernels_ref.layout.windows import Window
from kernels_ref.linear.schemes import LAYERS
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.broadcast_runs import stretches_of
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.runtimes.profiles.layer_traits import (
    EXTREME,
    gaps,
    layer_traits,
    layer_types,
    scale_axis,
)
from workbench.runtimes.profiles.profile import OperatorClass

COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_READING_QUANT = (*COMPARISONS, "EMBEDDING_LOOKUP")
"""These have one rule, but they read scales or zero points, and some runtime misreads them."""
_NEVER_ASSUMED = ("STABLEHLO_COMPOSITE", "IF", "WHILE", "SPACE_TO_BATCH_ND")
"""A subgraph hides its operators, and TFLite Micro pads with a value that it never set."""
_TINY = "tiny scale ratio"
_MOST_DIMENSIONS = 6
"""XNN_MAX_TENSOR_DIMS."""

_BY_RULE = {
    "rescaled": "power-of-two scales",
    "fixed16": "input in Q3.12",
    "double_signed": "negative alpha",
    "offset": "over height and width",
    "q16": "no alignment",
    "even_clamp": "clamp on a tie",
    "peephole_up": "peephole",
    "vector_up": "norm or projection",
    "wrap32": "can overflow",
}
"""A kernel offers these rules only under the condition on which upstream can reach them."""


def depends_on_runtime(step: Step, outcome: Outcome) -> bool:
    """Otherwise the operator only moves, picks or counts, and needs no entry in a profile."""
    call, indices = step.call, (*step.op.inputs, *step.op.outputs)
    if len(outcome.rules) > 1 or call.code in _NEVER_ASSUMED:
        return True
    if any(step.graph.tensors[index].is_quantized for index in indices if index != ABSENT):
        return bool(step.kernel.rules) or call.code in _READING_QUANT
    # TFLite Micro's int32 ADD ignores its activation.
    return call.output.dtype.is_integer and call.activation != "NONE"


def classify(step: Step, values: Values, outcome: Outcome) -> OperatorClass:
    """Shapes come from `values`, since the declared ones are stale in a resized model."""
    call = step.call
    operands = step.operands({index: values[index][0, ...] for index in step.needs})
    if call.code in LAYERS:
        layer = LAYERS[call.code](call, *operands)
        traits = list(layer_traits(layer, outcome.shape))
        if call.code == "TRANSPOSE_CONV" and step.op.inputs[0] in step.needs:
            traits.append("computed size")
        return OperatorClass(call.code, layer_types(layer), tuple(traits))
    given = [operand for operand in operands if operand is not None]
    traits = [trait for rule, trait in _BY_RULE.items() if rule in outcome.rules]
    if call.code in _OWN_TRAITS and given[0].is_quantized:
        traits += _OWN_TRAITS[call.code](call, given, outcome)
    traits += scale_axis([*given, call.output])
    if max(len(operand.shape) for operand in given) > _MOST_DIMENSIONS:
        traits.append("many dimensions")
    return OperatorClass(call.code, _types(call, given[0]), tuple(traits))


def _types(call: Call, x: Operand) -> str:
    y = call.output
    types = f"{x.dtype}" if x.dtype is y.dtype else f"{x.dtype} to {y.dtype}"
    if x.dtype.is_integer and not x.is_quantized:
        return f"plain {types}"
    is_per_channel = any(end.is_quantized and end.scales.size > 1 for end in (x, y))
    return types + " per-channel" * is_per_channel


def _ratio_traits(call: Call, scales: Sequence[np.float32], low: float, high: float) -> list[str]:
    """XNNPACK declines an 8-bit operator outside this range (xnnpack_delegate.cc)."""
    if call.output.dtype.bits != 8:
        return []
    ratios = np.abs(scales) / call.output.scale
    return [EXTREME] if ratios.max() >= high else [_TINY] if ratios.min() < low else []


def _binary(call: Call, operands: Sequence[Operand], outcome: Outcome) -> Iterator[str]:
    a, b = operands
    if call.code == "ADD" and a.dtype.bits == 8:
        yield from _add_loops(a, b, outcome)
    elif not all(both_advance for both_advance, _ in stretches_of(a.shape, b.shape)):
        yield "broadcast"
    if call.code == "MUL":
        yield from _ratio_traits(call, [a.scale * b.scale], 2**-16, 256)
    else:
        yield from _ratio_traits(call, [a.scale, b.scale], 2**-10, 256)


def _add_loops(a: Operand, b: Operand, outcome: Outcome) -> Iterator[str]:
    """Which vector loop BinaryBroadcastFiveFold runs, and where it starts anew."""
    stretches = stretches_of(a.shape, b.shape)
    if not _folds(a, b):
        yield "general broadcast"
        return
    both_advance, sizes = stretches[0] if stretches else (True, [])
    if not both_advance:
        yield "scalar"
    if len(stretches) < 2:
        return
    width = 16 if both_advance and a.dtype is DType.INT8 else 8
    if "broadcast_runs" in outcome.rules:
        yield "ragged runs"
    elif prod(sizes) == outcome.shape[-1]:
        yield "a run per row"
    else:
        yield "short runs" if prod(sizes) < width else "even runs"


def _folds(a: Operand, b: Operand) -> bool:
    """ProcessBroadcastShapes: each input may stand still over one stretch, and no more."""
    rank = max(len(a.shape), len(b.shape))
    first, second = (np.array((1,) * (rank - len(x.shape)) + x.shape) for x in (a, b))
    signs = np.sign(first - second)[np.maximum(first, second) > 1]
    standing = [sign for sign, _ in groupby(signs) if sign]
    return len(standing) == len(set(standing))


def _quantize(call: Call, operands: Sequence[Operand], outcome: Outcome) -> list[str]:
    (x,) = operands
    return _ratio_traits(call, [x.scale], 2**-8, 128) if x.dtype is call.output.dtype else []


def _leaky_relu(call: Call, operands: Sequence[Operand], outcome: Outcome) -> list[str]:
    scale = operands[0].scale
    return _ratio_traits(call, [scale, scale * np.float32(call.options["alpha"])], 2**-8, 127.99)


def _reduction(call: Call, operands: Sequence[Operand], outcome: Outcome) -> Iterator[str]:
    _, axes = operands
    if not axes.is_constant or axes.dtype is not DType.INT32 or len(axes.shape) > 1:
        yield "unusual axes"  # VisitReduceNode declines these.


def _bilinear(call: Call, operands: Sequence[Operand], outcome: Outcome) -> Iterator[str]:
    x, size = operands
    if not size.is_constant:
        yield "computed size"
    _, height, width, depth = x.shape
    is_eightfold = outcome.shape[1:3] == (8 * height, 8 * width) and depth % 8 == 0
    if x.dtype is DType.UINT8 and is_eightfold and call.options["half_pixel_centers"]:
        yield "eightfold"  # ResizeBilinear888Uint8.


def _max_pool(call: Call, operands: Sequence[Operand], outcome: Outcome) -> list[str]:
    size = call.options["filter_height"], call.options["filter_width"]
    return gaps(Window.of(call.options, *size)) if len(outcome.rules) > 1 else []


def _concatenation(call: Call, operands: Sequence[Operand], outcome: Outcome) -> list[str]:
    return ["rescaled"] if len(outcome.rules) > 1 else []


def _gelu(call: Call, operands: Sequence[Operand], outcome: Outcome) -> list[str]:
    return ["approximate"] if call.options.get("approximate") else []


def _prelu(call: Call, operands: Sequence[Operand], outcome: Outcome) -> list[str]:
    return ["int16 slopes"] if operands[1].dtype is DType.INT16 else []


def _relu6(call: Call, operands: Sequence[Operand], outcome: Outcome) -> list[str]:
    """TFLite Micro's only clamps (micro/kernels/activations_common.cc)."""
    x, y = operands[0], call.output
    return [] if (x.scale, x.zero) == (y.scale, y.zero) else ["rescaled"]


def _sigmoid(call: Call, operands: Sequence[Operand], outcome: Outcome) -> list[str]:
    is_unusual = operands[0].dtype is DType.INT8 and "fixed32" not in outcome.rules
    return ["unusual output scale"] if is_unusual else []


_OWN_TRAITS: dict[str, Callable[[Call, Sequence[Operand], Outcome], Iterator[str] | list[str]]] = {
    **dict.fromkeys(("ADD", "SUB", "MUL"), _binary),
    **dict.fromkeys(("MEAN", "SUM"), _reduction),
    **dict.fromkeys(("LOGISTIC", "TANH"), _sigmoid),
    "QUANTIZE": _quantize,
    "LEAKY_RELU": _leaky_relu,
    "RESIZE_BILINEAR": _bilinear,
    "CONCATENATION": _concatenation,
    "MAX_POOL_2D": _max_pool,
    "RELU6": _relu6,
    "GELU": _gelu,
    "PRELU": _prelu,
}

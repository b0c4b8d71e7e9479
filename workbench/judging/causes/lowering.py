"""What a delegate makes of an operator: narrower floats, or several simpler operators."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import Array, DType
from flatbuf.model import Model, Quant, Tensor
from kernels_ref.executor import Executor, always
from kernels_ref.operand import Format
from kernels_ref.results import differs
from workbench.judging.causes.hypothesis import (
    Enacted,
    Hypothesis,
    RuledOut,
    altered,
    exactly,
    inputs_of,
    requantized,
    with_values,
)
from workbench.judging.causes.mismatch import Mismatch
from workbench.support.text import listed

_WIDER_THAN_HALF = (DType.FLOAT32, DType.INT16, DType.INT32)


def float16(mismatch: Mismatch) -> Iterator[Hypothesis]:
    tensors, output = mismatch.step.graph.tensors, mismatch.output
    inputs = inputs_of(mismatch)
    wide = tuple(i for i, tensor in inputs.items() if tensor.dtype in _WIDER_THAN_HALF)
    varying = tuple(i for i in wide if i in mismatch.inputs)
    stored = tuple(i for i in wide if i not in varying)
    groups = dict.fromkeys([(), *((i,) for i in wide), varying, stored, wide])
    for with_output in (False, True) if tensors[output].dtype in _WIDER_THAN_HALF else (False,):
        for group in groups:
            if names := [tensors[i].name for i in group + (output,) * with_output]:
                account = f"passing {listed(names)} through float16"
                yield Hypothesis("float16", account, partial(_narrowed, group, with_output))
    coarse = {
        index: requantized(tensor, scale=_through_half(tensor.quant.scale))
        for index, tensor in {**inputs, output: tensors[output]}.items()
        if tensor.quant and tensor.is_quantized and tensor.dtype.bits <= 16
    }
    if coarse:
        yield Hypothesis("float16", "passing the scales through float16", altered(coarse))


def _through_half(values: Array) -> Array:
    return values.astype(np.float16).astype(values.dtype)


def _narrowed(indices: tuple[int, ...], with_output: bool, mismatch: Mismatch) -> Enacted:
    observed = mismatch.observed
    if with_output and differs(_through_half(observed), observed).any():
        raise RuledOut
    outcome, _ = with_values(mismatch, _through_half, *indices)
    if not with_output or outcome.shape != observed.shape[1:]:
        return outcome, observed
    # Undo the last rounding: of the values that round to the observed one, take the nearest.
    half, expected = observed.astype(np.float16), outcome.baseline
    low, high = (
        (np.nextafter(half, np.float16(end)) + observed.astype(float)) / 2
        for end in (-np.inf, np.inf)
    )
    nearest = np.clip(expected, low, high)
    return outcome, np.where(_through_half(expected) == observed, expected, nearest).astype(
        observed.dtype
    )


def hard_swish(mismatch: Mismatch) -> Iterator[Hypothesis]:
    op, tensors = mismatch.step.op, mismatch.step.graph.tensors
    if op.code != "HARD_SWISH" or not tensors[op.inputs[0]].is_quantized or not mismatch.inputs:
        return
    lowered = _nnapi_hard_swish(tensors[op.inputs[0]], tensors[mismatch.output])
    account = "lowering it to three quantized MULs and an ADD, as the NNAPI delegate does,"
    for rule in ("double", "single_m32", "fp32"):
        yield Hypothesis("lowered-operator", account, partial(_run, lowered, rule))


def _nnapi_hard_swish(x: Tensor, y: Tensor) -> Model:
    """x/2 · clamp(x/3, −1, 1) + x/2, with the ranges of TransformHardSwishIntoSupportedOps."""
    first, last = x.dtype.limits
    scale, zero = Format(x).scale, Format(x).zero
    low, high = (np.float32(end - zero) * scale for end in (first, last))
    gate_low, gate_high = np.maximum(low / 3, -1), np.minimum(high / 3, 1)
    graph = GraphBuilder()

    def spanning(name: str, low: np.float32, high: np.float32) -> int:
        step = (high - low) / np.float32(255)
        return graph.tensor(name, x.dtype, x.shape, Quant.of(step, first + int(-low / step)))

    def constant(value: float) -> int:
        return graph.constant(f"{value}", [first + 64], Quant.of(value / 64, first), x.dtype)

    source = graph.input("x", x.dtype, x.shape, x.quant)
    gate = spanning("gate", gate_low, gate_high)
    half = graph.tensor("half", x.dtype, x.shape, Quant.of(scale / 2, zero))
    product = spanning("product", np.float32(0), max(gate_low * low, gate_high * high) / 2)
    result = graph.tensor("y", y.dtype, y.shape, y.quant)
    graph.op("MUL", [source, constant(1 / 3)], [gate], fused_activation_function="RELU_N1_TO_1")
    graph.op("MUL", [source, constant(1 / 2)], [half])
    graph.op("MUL", [gate, half], [product])
    graph.op("ADD", [half, product], [result])
    return graph.model([result])


def _run(model: Model, rule: str, mismatch: Mismatch) -> Enacted:
    (x,), graph = mismatch.inputs.values(), model.graphs[0]
    trace = Executor(model, check_shapes=False).run({graph.inputs[0]: x}, len(x), always(rule))
    if graph.outputs[0] not in trace.values:
        raise RuledOut
    return exactly(mismatch, trace.values[graph.outputs[0]])

"""Functions of one value, rewritten as operators that do not round or that round alike."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Op, Quant
from workbench.pinning.proof.agreement import Operator
from workbench.pinning.rewriting.draft import Draft, Unfit
from workbench.pinning.rewriting.multipliers import UNBIASED

AS_ACTIVATION = {"QUANTIZE": "NONE", **{code: code for code in ("RELU", "RELU6", "RELU_N1_TO_1")}}


def signed_twin(draft: Draft, index: int) -> int:
    """A new int8 tensor for the numbers of a uint8 one. TFLite Micro only converts uint8."""
    quant = Quant.of(draft.scale(index), draft.format(index).zero - 128)
    return draft.derived(index, "int8", quant=quant, dtype=DType.INT8)


def signed(draft: Draft, x: int) -> int:
    if draft.tensors[x].dtype is not DType.UINT8:
        return x
    twin = signed_twin(draft, x)
    draft.op("QUANTIZE", [x], [twin])
    return twin


@contextmanager
def signed_output(draft: Draft, y: int) -> Iterator[int]:
    twin = signed_twin(draft, y) if draft.tensors[y].dtype is DType.UINT8 else y
    yield twin
    if twin != y:
        draft.op("QUANTIZE", [twin], [y])


def positions(draft: Draft, x: int) -> int:
    """An 8-bit operand as indices into a table that starts at its lowest value.

    NNAPI casts no int8 and TFLite Micro no uint8, so the way leads through whole floats.
    """
    x = signed(draft, x)
    zero = draft.format(x).zero
    if draft.scale(x) != 1:
        # A product with 1 / scale changes the scale to 1, and no stored value.
        steps = draft.derived(x, "steps", quant=Quant.of(1, zero))
        x = _times(draft, x, steps, 64, 1 / 64 / draft.scale(x))
    floats, whole = (draft.derived(x, dtype, dtype=dtype) for dtype in (DType.FLOAT32, DType.INT32))
    draft.op("DEQUANTIZE", [x], [floats])
    draft.op("CAST", [floats], [whole], in_data_type="FLOAT32", out_data_type="INT32")
    if zero == -128:
        return whole
    index = draft.derived(x, "index", dtype=DType.INT32)
    draft.op("ADD", [whole, draft.integers(x, "offset", _alone(draft, x, zero + 128))], [index])
    return index


def look_up(draft: Draft, index: int, y: int, entries: Array) -> int:
    """`entries` are values of y."""
    with signed_output(draft, y) as output:
        like, stored = draft.tensors[output], entries - 128.0 * (output != y)
        table = draft.constant(draft.name(y, "table"), stored, like.quant, like.dtype)
        draft.op("GATHER", [table, index], [output])
    return y


def tabulated(draft: Draft, *chain: Operator) -> None:
    """The table holds what the reference kernels give, one after the other."""
    dtype = chain[0].input().dtype
    entries = _every_value(dtype).astype(dtype.numpy)
    for function in chain:
        entries = function.compute({0: entries}).baseline
    look_up(draft, positions(draft, chain[0].op.inputs[0]), chain[-1].op.outputs[0], entries)


def as_sum_with_zero(draft: Draft, op: Op) -> None:
    x = signed(draft, op.inputs[0])
    with signed_output(draft, op.outputs[0]) as y:
        _plus_zero(draft, x, y, AS_ACTIVATION[op.code])


def as_larger_line(draft: Draft, op: Op) -> None:
    """A LEAKY_RELU whose slope lies between 0 and 1 is the larger of x and slope · x."""
    x = signed(draft, op.inputs[0])
    with signed_output(draft, op.outputs[0]) as y:
        steep, flat = draft.derived(y, "steep"), draft.derived(y, "flat")
        ratio = draft.scale(x) / draft.scale(y)
        fit = UNBIASED.fit(ratio * op.options["alpha"])
        if fit.error * fit.weight * fit.multiplier * 255 > 0.5:
            raise Unfit("no 8-bit factor comes within half a step of its slope")
        _plus_zero(draft, x, steep, "NONE")
        _times(draft, x, flat, fit.weight, fit.multiplier / ratio)
        draft.op("MAXIMUM", [steep, flat], [y])


def _plus_zero(draft: Draft, x: int, y: int, activation: str) -> None:
    """A change of scale. ADD has multipliers of 20 bits or more, where QUANTIZE can have 8."""
    stored, quant = _alone(draft, x, draft.format(x).zero), draft.tensors[x].quant
    zero = draft.constant(draft.name(y, "zero"), stored, quant, DType.INT8)
    draft.op("ADD", [x, zero], [y], fused_activation_function=activation)


def _times(draft: Draft, x: int, y: int, stored: int, scale: float) -> int:
    values = _alone(draft, x, stored)
    factor = draft.constant(draft.name(y, "factor"), values, Quant.of(scale), DType.INT8)
    draft.op("MUL", [x, factor], [y])
    return y


def made_even(draft: Draft, x: int) -> int:
    """x, with each value an even number of steps from its zero point."""
    dtype, zero = draft.tensors[x].dtype, draft.format(x).zero
    entries = 2 * np.rint((_every_value(dtype) - zero) / 2) + zero
    entries += 2 * (entries < dtype.limits[0]) - 2 * (entries > dtype.limits[1])
    return look_up(draft, positions(draft, x), draft.derived(x, "even"), entries)


def snapped_quantize(draft: Draft, op: Op) -> None:
    """A QUANTIZE whose float input is first rounded to whole steps, by sums and products alone."""
    x, y = op.inputs[0], op.outputs[0]
    scale = draft.scale(y)
    links = ("ADD", "raised", scale / 2), ("MUL", "steps", 1 / scale), ("FLOOR", "whole", None)
    for code, role, number in (*links, ("MUL", "snapped", scale)):
        inputs = [x]
        if number is not None:
            stored = _alone(draft, y, number).astype(np.float32)
            inputs.append(draft.constant(draft.name(y, f"{role}_by"), stored))
        x = draft.derived(y, role, dtype=DType.FLOAT32)
        draft.op(code, inputs, [x])
    draft.op("QUANTIZE", [x], [y])


def _every_value(dtype: DType) -> Array:
    return np.arange(dtype.limits[0], dtype.limits[1] + 1)


def _alone(draft: Draft, like: int, value: float) -> Array:
    """One value that broadcasts to a tensor. NNAPI has no scalar operands, so it is a vector."""
    return np.full((1,) if draft.tensors[like].shape else (), value)

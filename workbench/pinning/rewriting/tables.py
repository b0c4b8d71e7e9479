"""Functions of one value, rewritten as operators that do not round or that round alike."""

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Op
from workbench.pinning.proof.agreement import Operator
from workbench.pinning.rewriting.draft import Draft

_AS_ACTIVATION = {"QUANTIZE": "NONE", **{code: code for code in ("RELU", "RELU6", "RELU_N1_TO_1")}}


def every_value(dtype: DType) -> Array:
    return np.arange(dtype.limits[0], dtype.limits[1] + 1)


def positions(draft: Draft, x: int, parent: int) -> int:
    """An 8-bit operand as indices into a table that starts at its lowest value."""
    index = draft.derived(x, "int32", dtype=DType.INT32)
    draft.op("CAST", [x], [index], in_data_type=draft.tensors[x].dtype, out_data_type=DType.INT32)
    if not (lowest := draft.tensors[x].dtype.limits[0]):
        return index
    shifted = draft.derived(x, "index", dtype=DType.INT32)
    offset = np.full(draft.tensors[x].shape[:1] and 1, -lowest)
    draft.op("ADD", [index, draft.integers(parent, "offset", offset)], [shifted])
    return shifted


def look_up(draft: Draft, index: int, y: int, entries: Array) -> int:
    like = draft.tensors[y]
    table = draft.constant(draft.name(y, "table"), entries, like.quant, like.dtype)
    draft.op("GATHER", [table, index], [y])
    return y


def tabulated(draft: Draft, op: Op, function: Operator) -> None:
    """The table holds what the reference kernel gives."""
    dtype = function.input().dtype
    entries = function.compute({0: every_value(dtype).astype(dtype.numpy)}).baseline
    look_up(draft, positions(draft, op.inputs[0], op.outputs[0]), op.outputs[0], entries)


def is_change_of_scale(draft: Draft, op: Op) -> bool:
    x, y = (draft.tensors[index] for index in (op.inputs[0], op.outputs[0]))
    return op.code in _AS_ACTIVATION and x.dtype is y.dtype


def as_sum_with_zero(draft: Draft, op: Op) -> None:
    """ADD holds its multipliers in 20 bits or more, and is far faster than a table."""
    x, y = draft.tensors[op.inputs[0]], op.outputs[0]
    stored = np.full(x.shape[:1] and 1, draft.format(op.inputs[0]).zero)
    zero = draft.constant(draft.name(y, "zero"), stored, x.quant, x.dtype)
    draft.op("ADD", [op.inputs[0], zero], [y], fused_activation_function=_AS_ACTIVATION[op.code])


def made_even(draft: Draft, x: int) -> int:
    """x, with each value an even number of steps from its zero point."""
    dtype, zero = draft.tensors[x].dtype, draft.format(x).zero
    entries = 2 * np.rint((every_value(dtype) - zero) / 2) + zero
    entries += 2 * (entries < dtype.limits[0]) - 2 * (entries > dtype.limits[1])
    return look_up(draft, positions(draft, x, x), draft.derived(x, "even"), entries)


def snapped_quantize(draft: Draft, op: Op) -> None:
    """A QUANTIZE whose float input is first rounded to whole steps, by sums and products alone."""
    x, y = op.inputs[0], op.outputs[0]
    scale = draft.scale(y)
    links = ("ADD", "raised", scale / 2), ("MUL", "steps", 1 / scale), ("FLOOR", "whole", None)
    for code, role, number in (*links, ("MUL", "snapped", scale)):
        inputs = [x]
        if number is not None:
            stored = np.full(draft.tensors[y].shape[:1] and 1, number, np.float32)
            inputs.append(draft.constant(draft.name(y, f"{role}_by"), stored))
        x = draft.derived(y, role, dtype=DType.FLOAT32)
        draft.op(code, inputs, [x])
    draft.op("QUANTIZE", [x], [y])

"""Comparisons, the logical operators, and SELECT."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Op
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.stacking import constants_spare_batch, is_constant
from kernels_ref.notebook import note
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.add import align_twice
from kernels_ref.pointwise import broadcast_shape, check_same_type
from kernels_ref.registry import kernel
from kernels_ref.results import Result, regardless_of_scales
from kernels_ref.rounding import Multiplier

_COMPARISONS = {
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
}
_LOGIC = {"LOGICAL_AND": np.logical_and, "LOGICAL_OR": np.logical_or, "LOGICAL_NOT": np.logical_not}


@dataclass(eq=False)
class _Compared(Result):
    """Its ideal value compares the real numbers."""

    answers: Array
    truth: Callable[[], Array]

    def under(self, rule: str) -> Array:
        return self.answers

    def ideal(self) -> Array:
        return np.asarray(self.truth(), np.float64)


@kernel(*_COMPARISONS, stacks=constants_spare_batch)
def compare(call: Call, a: Operand, b: Operand) -> Array | Result:
    check_same_type(a, b)
    broadcast_shape(a, b)
    first, second = _comparable(call, a), _comparable(call, b)
    note("first input as compared", first)
    note("second input as compared", second)
    relation = _COMPARISONS[call.code]
    answers = np.asarray(relation(first, second))
    return _Compared(answers, lambda: relation(a.real(), b.real())) if a.is_quantized else answers


def _comparable(call: Call, x: Operand) -> Array:
    """A quantized value is rounded to a multiple of 1 / 256, so near neighbours compare equal."""
    # ComparisonQuantized in comparisons.cc. int16 is ordered by its stored values.
    widest = 16 if call.code in ("EQUAL", "NOT_EQUAL") else 8
    if not x.is_quantized or x.dtype.bits > widest:
        return x.values
    return align_twice(x.centred(), Multiplier.of(x.scale), 8)


@kernel(*_LOGIC, types=(DType.BOOL,), stacks=constants_spare_batch)
def logical(call: Call, *operands: Operand) -> Array:
    check_same_type(*operands)
    broadcast_shape(*operands)
    return np.asarray(_LOGIC[call.code](*(x.values for x in operands)))


def _select_stacks(call: Call, op: Op) -> bool:
    if call.code == "SELECT_V2":
        return constants_spare_batch(call, op)
    by_rows = len(call.graph.tensors[op.inputs[0]].shape) == 1
    # SELECT does not broadcast, so a constant would be shorter than the stack.
    return not by_rows and not any(is_constant(call.graph, index) for index in op.inputs)


@kernel("SELECT", "SELECT_V2", types=(DType.BOOL,), stacks=_select_stacks)
def select(call: Call, condition: Operand, a: Operand, b: Operand) -> Array | Result:
    """Stored values are moved as they are, whatever their scales."""
    check_same_type(a, b)
    mask = condition.values
    if call.code == "SELECT_V2" or mask.size == a.values.size == b.values.size == 1:
        broadcast_shape(condition, a, b)
    elif a.shape != b.shape or condition.shape not in ((), a.shape[:1], a.shape):
        raise InvalidOperator(
            f"the condition is {list(condition.tensor.shape)}, and the values are "
            f"{list(a.tensor.shape)} and {list(b.tensor.shape)}.\n"
            "SELECT takes values of one shape, with a condition for each element, for each row, "
            "or for all. SELECT_V2 broadcasts."
        )
    else:
        mask = mask.reshape(mask.shape + (1,) * (a.values.ndim - mask.ndim))

    def pick(x: Array, y: Array) -> Array:
        return np.where(mask, x, y)

    return regardless_of_scales(call.output, pick(a.values, b.values), (a, b), pick)

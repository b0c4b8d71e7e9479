"""Whose fault it is when a kernel raises: the model's, or the kernel's.

Neither is `unchecked`. That is only for a kernel that declines, by raising `Unsupported`.
"""

import inspect
from collections.abc import Callable

from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Graph, Op
from kernels_ref.operand import Operand

_SHAPE_ERRORS = (ValueError, IndexError, ZeroDivisionError, OverflowError)
"""NumPy's own checks of shapes and sizes stand in for a validator for each operator."""
_NOT_NUMBERS = (DType.STRING, DType.BOOL, DType.COMPLEX64, DType.COMPLEX128)


def misfit(graph: Graph, op: Op, function: Callable[..., object], error: Exception) -> str | None:
    """What is wrong with the operator, if that accounts for `error`. None means a bug."""
    if flaw := _missing_operand(op, function):
        return flaw
    tensors = [graph.tensors[index] for index in op.inputs + op.outputs if index != ABSENT]
    is_of_types = isinstance(error, TypeError) and any(t.dtype in _NOT_NUMBERS for t in tensors)
    is_ours = function.__module__.startswith(f"{__package__}.")  # A plugin answers for itself.
    if not (is_ours and (isinstance(error, _SHAPE_ERRORS) or is_of_types)):
        return None
    operands = ", ".join(f"{t.dtype}{list(t.shape)}" for t in tensors)
    return (
        f"its operands and options do not fit together: {operands} ({error}).\n"
        "Correct them. If a runtime does run this model, please report it: the fault is ours."
    )


def _missing_operand(op: Op, function: Callable[..., object]) -> str | None:
    if not op.outputs:
        return "it has no output"
    signature = inspect.signature(function)
    try:
        signature.bind("call", *op.inputs)
    except TypeError:
        return f"it cannot have {len(op.inputs)} inputs"
    _, *parameters = signature.parameters.values()
    for position, index in enumerate(op.inputs):
        # The last parameter may take all the rest.
        if index == ABSENT and parameters[: position + 1][-1].annotation is Operand:
            return f"its input {position} is left out, but is not optional"
    return None

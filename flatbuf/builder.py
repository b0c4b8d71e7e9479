"""Building a one-graph model in code."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import DType
from flatbuf.errors import InputError
from flatbuf.model import Graph, Model, Op, Quant, Tensor
from flatbuf.tflite.options import (
    builtin_number,
    check_option_names,
    default_options,
    option_fields,
)
from flatbuf.tflite.schema import Field

# The schema defaults these to 0, which no kernel accepts.
_ONES = frozenset(
    (
        "stride_w",
        "stride_h",
        "stride_d",
        "filter_width",
        "filter_height",
        "depth_multiplier",
        "beta",
    )
)


class GraphBuilder:
    """Each method that adds a tensor returns its index."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.ops: list[Op] = []
        self.inputs: list[int] = []

    def input(
        self, name: str, dtype: DType | str, shape: Sequence[int], quant: Quant | None = None
    ) -> int:
        self.inputs.append(self.tensor(name, dtype, shape, quant))
        return self.inputs[-1]

    def tensor(
        self, name: str, dtype: DType | str, shape: Sequence[int], quant: Quant | None = None
    ) -> int:
        """A tensor for an operator to produce."""
        return self.add(Tensor(name, DType(dtype), tuple(map(int, shape)), quant=quant))

    def variable(
        self, name: str, dtype: DType | str, shape: Sequence[int], quant: Quant | None = None
    ) -> int:
        sizes = tuple(map(int, shape))
        return self.add(Tensor(name, DType(dtype), sizes, quant=quant, is_variable=True))

    def constant(
        self,
        name: str,
        data: ArrayLike,
        quant: Quant | None = None,
        dtype: DType | str | None = None,
    ) -> int:
        """Without `dtype`, an array keeps its type and Python numbers take 32 bits."""
        kind = DType(dtype) if dtype else _natural_type(data)
        values = np.asarray(data, kind.numpy)
        return self.add(Tensor(name, kind, values.shape, values, quant))

    def op(
        self,
        code: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        *,
        version: int = 1,
        intermediates: Sequence[int] = (),
        **options: Any,
    ) -> None:
        """Options go by their schema names. Strides, windows, multipliers and beta default to 1."""
        builtin_number(code)
        table, defaults = default_options(code)
        known = option_fields(table)
        check_option_names(code, options, known)
        chosen = defaults | dict.fromkeys(_ONES & known.keys(), 1) | options
        held = {name: _held(known[name], value) for name, value in chosen.items()}
        ends = tuple(inputs), tuple(outputs)
        self.ops.append(Op(code, *ends, held, table, version, intermediates=tuple(intermediates)))

    def model(self, outputs: Sequence[int]) -> Model:
        graph = Graph(tuple(self.tensors), tuple(self.ops), tuple(self.inputs), tuple(outputs))
        return Model((graph,))

    def add(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1


def _natural_type(data: ArrayLike) -> DType:
    held = np.asarray(data).dtype
    if held.kind in "OSU":
        return DType.STRING
    if held.kind in "if" and not isinstance(data, np.ndarray | np.generic):
        return DType.INT32 if held.kind == "i" else DType.FLOAT32
    return DType(held.name)


def _held(field: Field, value: Any) -> Any:
    """The value as the reader would give it back."""
    if field.is_bytes:
        return bytes(value)
    if field.is_vector:
        return tuple(_held(field._replace(is_vector=False), item) for item in value)
    if field.is_enum:
        name = value.name if isinstance(value, DType) else value
        if name not in field.members:
            raise InputError(f"{field.name} is one of {', '.join(field.members)}, not {value!r}.")
        return name
    if field.kind == "float":
        return float(np.float32(value))
    return type(field.default)(value)

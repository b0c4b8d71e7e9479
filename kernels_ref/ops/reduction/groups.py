"""Which elements a reduction combines."""

from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.layout.axes import axes_in
from kernels_ref.operand import Call, Operand


@dataclass(frozen=True, eq=False)
class Groups:
    """The input's elements, in one group for each output element."""

    x: Operand
    axes: tuple[int, ...]
    keep_dims: bool = False

    @classmethod
    def of(cls, call: Call, x: Operand, axes: Operand) -> Self:
        return cls(x, axes_in(axes, len(x.shape)), bool(call.options.get("keep_dims")))

    @property
    def count(self) -> int:
        """The size of a group."""
        return prod(self.x.shape[axis] for axis in self.axes)

    @property
    def shape(self) -> Shape:
        sizes = enumerate(self.x.shape)
        if self.keep_dims:
            return tuple(1 if axis in self.axes else size for axis, size in sizes)
        return tuple(size for axis, size in sizes if axis not in self.axes)

    def reduce(self, combine: np.ufunc, values: Array, **options: Any) -> Array:
        return np.asarray(combine.reduce(values, self.axes, keepdims=self.keep_dims, **options))

    def members(self, values: Array) -> Array:
        """`values` in the output's shape, with each group along one more axis in stored order."""
        grouped = np.moveaxis(values, self.axes, range(-len(self.axes), 0))
        return grouped.reshape(*self.shape, self.count)

    def feeds(self, index: Shape) -> dict[str, Array]:
        return {"input": self.members(self.x.values)[index]}

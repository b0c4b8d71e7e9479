"""What a kernel is handed: its operands, and the operator's options and outputs."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Graph, Model, Op, Options, Tensor, with_cropped_scales
from kernels_ref.cache import Cached, Sized
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.rounding import round_half_away

_T = TypeVar("_T")
_S = TypeVar("_S", bound=Sized)

_ACTIVATION_RANGES = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0.0, np.inf),
    "RELU6": (0.0, 6.0),
    "RELU_0_TO_1": (0.0, 1.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


class _Remembering:
    def prepared(self, key: Hashable, prepare: Callable[[], _T]) -> _T:
        """Work that depends on this object alone. Calls and constants last for a whole run."""
        if key not in self._prepared:
            self._prepared[key] = prepare()
        found: _T = self._prepared[key]
        return found

    def cached(self, key: Hashable, convert: Callable[[], _S]) -> _S:
        """Like `prepared`, for a copy of weights: it is made again if memory ran short."""
        cached: Cached[_S] = self.prepared(key, Cached)
        return cached.get(convert)

    @cached_property
    def _prepared(self) -> dict[Hashable, Any]:
        return {}


@dataclass(frozen=True, eq=False)
class Format(_Remembering):
    """A tensor's type and quantization, without values."""

    tensor: Tensor

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def is_quantized(self) -> bool:
        return self.tensor.is_quantized

    @cached_property
    def scales(self) -> Array:
        """Every scale, as float32: one, or one per channel."""
        quant = self.tensor.quant
        if quant is None or not quant.scale.size:
            raise Unsupported(f'"{self.tensor.name}" has no scale')
        if not (np.isfinite(quant.scale) & (quant.scale >= 0)).all():
            raise Unsupported(f'"{self.tensor.name}" has a negative or non-finite scale')
        return quant.scale

    @cached_property
    def zero_points(self) -> Array:
        quant = self.tensor.quant
        return quant.zero_point if quant and quant.zero_point.size else np.zeros(1, np.int64)

    @cached_property
    def scale(self) -> np.float32:
        """The one scale. It is float32, so `float(scale)` is needed for float64 arithmetic."""
        if self.scales.size > 1:
            raise Unsupported(f'"{self.tensor.name}" has a scale per channel, where one is needed')
        if self.scales[0] == 0:
            raise Unsupported(f'"{self.tensor.name}" has a scale of zero')
        return np.float32(self.scales[0])

    @property
    def zero(self) -> int:
        return int(self.zero_points[0])

    def limits(self, activation: str = "NONE") -> tuple[int, int]:
        """The clamp range of an integer output under a fused activation."""
        if activation == "NONE":
            return self.dtype.limits
        return self.prepared(("limits", activation), lambda: self._limits(activation))

    def even_limits(self, activation: str) -> tuple[int, int]:
        """`limits` as XNNPACK's xnn_qs8_quantize has them: zero point added, then ties to even."""
        return self.prepared(("even limits", activation), lambda: self._even_limits(activation))

    def _limits(self, activation: str) -> tuple[int, int]:
        low, high = self.dtype.limits
        ends = np.array(activation_range(activation), np.float32)
        if self.is_quantized:
            ends = round_half_away(np.clip(ends / self.scale, -(2.0**40), 2.0**40))
        first, last = (end + self.zero for end in ends.tolist())
        return int(max(low, first)), int(min(high, last))

    def _even_limits(self, activation: str) -> tuple[int, int]:
        ends = np.array(activation_range(activation), np.float32) / self.scale + self.zero
        low, high = np.rint(np.clip(ends, *self.dtype.limits)).tolist()
        return int(low), int(high)


@dataclass(frozen=True, eq=False)
class Operand(Format):
    """A tensor with its values. Kernels never write to `values`."""

    values: Array
    is_constant: bool = False

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def part(self, axis: int, keep: slice) -> "Operand":
        """A view of a range along one axis, with the scales that belong to it."""
        values = self.values[(slice(None),) * axis + (keep,)]
        tensor = replace(with_cropped_scales(self.tensor, axis, keep), shape=values.shape)
        return Operand(tensor, values, self.is_constant)

    def centred(self, dtype: DTypeLike = np.int64) -> Array:
        """values − zero point."""
        centred = self.values.astype(dtype)
        if self.zero_points.any():
            centred -= self.per_channel(self.zero_points).astype(dtype)
        return centred

    def real(self) -> Array:
        """The real numbers that the values stand for, in float64."""
        if not self.is_quantized:
            return self.values.astype(np.float64)
        real = self.centred(np.float64)
        real *= self.per_channel(self.scales)
        return real

    def per_channel(self, numbers: Array) -> Array:
        """Scales or zero points, shaped to broadcast against the values."""
        if numbers.size == 1 or self.tensor.quant is None:
            return numbers.reshape(())
        rank = self.values.ndim
        axis = self.tensor.quant.dimension if rank > 1 else 0
        if not 0 <= axis < rank or self.shape[axis] != numbers.size:
            raise InvalidOperator(
                f'"{self.tensor.name}" has {numbers.size} scales or zero points for dimension '
                f"{axis}, but its shape is {list(self.shape)}"
            )
        return numbers.reshape(-1, *[1] * (rank - 1 - axis))


@dataclass(frozen=True, eq=False)
class Call(_Remembering):
    """The operator that a kernel is computing. One object serves a whole run."""

    model: Model
    graph: Graph
    op: Op
    outputs: tuple[Format, ...]
    intermediates: tuple[Format, ...] = ()

    @property
    def code(self) -> str:
        return self.op.code

    @property
    def options(self) -> Options:
        return self.op.options

    @property
    def output(self) -> Format:
        return self.outputs[0]

    @property
    def activation(self) -> str:
        return str(self.options.get("fused_activation_function", "NONE"))


def activation_range(activation: str) -> tuple[float, float]:
    if activation not in _ACTIVATION_RANGES:
        raise Unsupported(f"the fused activation {activation} has no reference kernel")
    return _ACTIVATION_RANGES[activation]

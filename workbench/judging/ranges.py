"""How much of its type's range an operand uses."""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.operand import Operand
from kernels_ref.results import Result
from workbench.judging.requantization import ErrorTally
from workbench.reports.report import Error, Range


class RangeTally:
    def __init__(self, tensor: Tensor, *, is_constant: bool = False) -> None:
        self._limits = _limits(tensor, is_constant) if tensor.is_quantized else None
        self._low, self._high = np.inf, -np.inf
        self._elements = self._saturated = 0

    def add(self, values: Array) -> None:
        if values.dtype.kind not in "iufb" or not values.size:
            return
        low, high = values.min().item(), values.max().item()
        if not (isfinite(low) and isfinite(high)):
            return self.add(values[np.isfinite(values)])
        self._low, self._high = min(self._low, low), max(self._high, high)
        self._elements += values.size
        if self._limits and low <= self._limits[0]:
            self._saturated += int(np.count_nonzero(values <= self._limits[0]))
        if self._limits and high >= self._limits[1]:
            self._saturated += int(np.count_nonzero(values >= self._limits[1]))

    def result(self) -> Range | None:
        if not self._elements:
            return None
        low, high = self._low + 0, self._high + 0  # Booleans become numbers.
        if not self._limits:
            return Range(low, high)
        used = min(1.0, (high - low) / (self._limits[1] - self._limits[0]))
        return Range(low, high, used, self._saturated / self._elements)


def quantization_error(tensor: Tensor) -> Error | None:
    """Of a constant that was quantized from real values."""
    if tensor.drawn is None or tensor.data is None or not tensor.is_quantized:
        return None
    if tensor.drawn.size != tensor.data.size or not tensor.data.size:
        return None
    stored = Operand(tensor, tensor.data)
    try:
        scales, zeros = stored.per_channel(stored.scales), stored.per_channel(stored.zero_points)
    except (InvalidOperator, Unsupported):
        return None
    tally = ErrorTally(1)
    ideal = tensor.drawn.reshape(stored.shape) / scales.astype(np.float64) + zeros
    tally.add(_Drawn(stored.values, ideal, _limits(tensor, is_constant=True)), stored.values)
    return tally.overall()


@dataclass(eq=False)
class _Drawn(Result):
    stored: Array
    in_steps: Array
    clamp: tuple[int, int]

    def under(self, rule: str) -> Array:
        return self.stored

    def ideal(self) -> Array:
        return self.in_steps

    @property
    def limits(self) -> tuple[int, int]:
        return self.clamp


def _limits(tensor: Tensor, is_constant: bool) -> tuple[int, int]:
    low, high = tensor.dtype.limits
    symmetric = is_constant and low < 0 and tensor.quant and not tensor.quant.zero_point.any()
    return (-high if symmetric else low), high

"""The operands of a layer, checked against each other."""

from dataclasses import dataclass, replace

from flatbuf.dtype import Array, Shape
from kernels_ref.errors import InvalidOperator
from kernels_ref.linear.blocks import block_size
from kernels_ref.linear.product import Product
from kernels_ref.notebook import is_open
from kernels_ref.operand import Call, Operand

_TILE = 1 << 21
"""Weights. As float64, a tile takes 16 MiB."""


@dataclass(frozen=True, eq=False)
class Layer:
    """output = activation(product(x, weights) + bias)."""

    call: Call
    product: Product
    x: Operand
    weights: Operand
    bias: Operand | None = None
    first_channel: int = 0
    """Where a tile starts in the layer that it was cut from."""

    def __post_init__(self) -> None:
        if self.bias is not None and self.bias.values.size != self.channels:
            raise InvalidOperator(
                f'the bias "{self.bias.tensor.name}" has {self.bias.values.size} values, but '
                f'"{self.weights.tensor.name}" has {self.channels} output channels'
            )

    @property
    def channels(self) -> int:
        return self.weights.shape[self.product.channel_axis]

    @property
    def weight_scales(self) -> Array:
        """One scale, or one per output channel."""
        scales, quant = self.weights.scales, self.weights.tensor.quant
        axis = self.product.channel_axis % len(self.weights.shape)
        if quant and scales.size > 1 and (quant.dimension, scales.size) != (axis, self.channels):
            raise InvalidOperator(
                f'"{self.weights.tensor.name}" has {scales.size} scales along dimension '
                f"{quant.dimension}, but its {self.channels} output channels lie along "
                f"dimension {axis}"
            )
        return scales

    def tiles(self) -> list["Layer"]:
        """The layer as ranges of output channels, each with few enough weights to convert."""
        width = max(1, _TILE * self.channels // max(self.weights.values.size, 1))
        if width >= self.channels or not self.product.is_dense or is_open():
            return [self]
        axis = self.product.channel_axis % len(self.weights.shape)
        if axis and block_size(self.weights.tensor):
            return [self]
        ranges = [slice(first, first + width) for first in range(0, self.channels, width)]
        parts = self.weights.prepared(
            ("tiles", axis), lambda: [self.weights.part(axis, keep) for keep in ranges]
        )
        return [
            replace(self, weights=weights, bias=self._bias_of(keep), first_channel=keep.start)
            for weights, keep in zip(parts, ranges, strict=True)
        ]

    def _bias_of(self, keep: slice) -> Operand | None:
        bias = self.bias
        return bias and Operand(bias.tensor, bias.values.reshape(-1)).part(0, keep)

    @property
    def input_range(self) -> tuple[int, int]:
        """The extremes of an integer input less its zero point."""
        low, high = self.x.dtype.limits
        return low - self.x.zero, high - self.x.zero

    def centred_weights(self) -> Array:
        """In a narrow type, since they can be very many."""
        return self.weights.centred("int16" if self.weights.dtype.bits <= 8 else "int32")

    def feeds(self, index: Shape) -> dict[str, Array]:
        columns = self.product.columns(self.weights.values)
        inputs, weights = self.product.terms(self.x.values, columns, index, self.x.zero)
        bias = {} if self.bias is None else {"bias": self.bias.values.reshape(-1)[index[-1]]}
        return {"input": inputs, "weights": weights, **bias}

"""The operands of a layer, checked against each other."""

from dataclasses import dataclass

from flatbuf.dtype import Array, Shape
from kernels_ref.errors import InvalidOperator
from kernels_ref.linear.product import Product
from kernels_ref.operand import Call, Operand


@dataclass(frozen=True, eq=False)
class Layer:
    """output = activation(product(x, weights) + bias)."""

    call: Call
    product: Product
    x: Operand
    weights: Operand
    bias: Operand | None = None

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

"""What the elementwise generators share: operands with values, and a model around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Quant
from workbench.synthetic import draw
from workbench.synthetic.case import Case

SAMPLES = 3
BYTES = (DType.INT8, DType.INT8, DType.UINT8)
"""int8 twice, since it is what converters emit."""
SCALED = (*BYTES, DType.INT16)
SIGNED = (DType.INT8, DType.INT16)


@dataclass(frozen=True, eq=False)
class Given:
    """An operator's input. `values` has a leading sample axis."""

    dtype: DType
    values: Array
    quant: Quant | None = None

    @property
    def scale(self) -> float:
        return float(self.quant.scale[0]) if self.quant else 1.0

    @property
    def zero(self) -> int:
        return int(self.quant.zero_point[0]) if self.quant else 0

    def real(self) -> Array:
        return (self.values.astype(np.float64) - self.zero) * self.scale

    def holding(self, values: Array) -> "Given":
        return Given(self.dtype, np.asarray(values, self.dtype.numpy), self.quant)


def given(rng: Generator, dtype: DType, shape: Shape, quant: Quant | None = None) -> Given:
    """Uniform over a quantized type, small for plain integers, and of any spread for floats."""
    values = draw.values(rng, dtype, (SAMPLES, *shape))
    if dtype.is_float:
        values *= draw.log_uniform(rng, 0.01, 20)
    elif dtype.bits > 16:
        values = np.asarray(values % 201 - 100)
    return Given(dtype, values, quant or draw.quant(rng, dtype))


def spanning(rng: Generator, dtype: DType, real: Array) -> Quant | None:
    """An output's quantization, with about the reach of its values; now and then far from it."""
    finite = np.abs(real[np.isfinite(real)])
    reach = float(np.quantile(finite, 0.9)) if finite.size else 1.0
    return draw.quant(rng, dtype, float(np.clip(reach, 1e-6, 1e6)))


def broadcasting(rng: Generator, count: int = 2) -> list[Shape]:
    """Half of the time equal shapes; otherwise some have sizes of 1, or fewer dimensions."""
    full = draw.shape(rng)
    if draw.chance(rng, 0.5):
        return [full] * count
    shapes = [full] + [narrowed(rng, full) for _ in range(count - 1)]
    if draw.chance(rng, 0.2):
        shapes[0] = narrowed(rng, full)
    if prod(np.broadcast_shapes(*shapes)) == 1:  # XNNPACK can lose the rank of a lone element.
        return [full] * count
    return [shapes[i] for i in rng.permutation(count)]


def narrowed(rng: Generator, full: Shape) -> Shape:
    kept = full[draw.between(rng, 0, len(full)) :] if draw.chance(rng, 0.4) else full
    return tuple(1 if draw.chance(rng, 0.4) else size for size in kept)


def one_operator(
    rng: Generator,
    code: str,
    inputs: Sequence[Given],
    dtype: DType,
    quant: Quant | None = None,
    *,
    shape: Shape | None = None,
    **options: Any,
) -> Case:
    """Of several inputs, one may become a constant. By default their shapes broadcast."""
    builder, fed, indices = GraphBuilder(), {}, []
    constant = draw.between(rng, 0, 3 * len(inputs)) if len(inputs) > 1 else None
    for position, x in enumerate(inputs):
        name = f"x{position}"
        if position == constant:
            indices.append(builder.constant(name, x.values[0], x.quant, x.dtype))
        else:
            indices.append(builder.input(name, x.dtype, x.values.shape[1:], x.quant))
            fed[indices[-1]] = x.values
    shape = shape or np.broadcast_shapes(*(x.values.shape[1:] for x in inputs))
    output = builder.tensor("y", dtype, shape, quant)
    builder.op(code, indices, [output], **options)
    return Case(builder.model([output]), fed)

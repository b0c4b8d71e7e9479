"""REDUCE_PROD of quantized values, rescaled after every factor to stay within 32 bits."""

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.layout.stacking import spares_batch
from kernels_ref.linear.integer import single16
from kernels_ref.notebook import note
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.reduction.groups import Groups
from kernels_ref.registry import kernel
from kernels_ref.results import Variants
from kernels_ref.rounding import BASELINE, Multiplier


@kernel(
    "REDUCE_PROD",
    types=(DType.INT8, DType.INT16),
    rules={BASELINE: "each partial product rescaled by scale_x / scale_y^(1 / count), ties upward"},
    stacks=spares_batch,
)
def quantized_product(call: Call, x: Operand, axes: Operand) -> Variants:
    groups, y = Groups.of(call, x, axes), call.output

    def stepwise() -> Array:
        # reference/reduce.h, QuantizedReduceProd.
        multiplier = Multiplier.of(float(x.scale) / float(y.scale) ** (1 / groups.count))
        product, *factors = np.moveaxis(groups.members(x.centred()), -1, 0)
        for factor in factors:
            product = single16(product * factor, multiplier)
        return single16(note("product before the last rescaling", product), multiplier) + y.zero

    return Variants(
        y, {BASELINE: stepwise}, lambda: groups.reduce(np.multiply, x.real()), feeds=groups.feeds
    )

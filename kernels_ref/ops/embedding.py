"""EMBEDDING_LOOKUP."""

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.layout.stacking import one_input_varies
from kernels_ref.linear.blocks import block_scales, block_size
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import kernel


@kernel("EMBEDDING_LOOKUP", types=(DType.INT32,), stacks=one_input_varies)
def embedding_lookup(call: Call, ids: Operand, table: Operand) -> Array:
    """Rows of the table. For a float output they are dequantized, by one float32 product each."""
    if len(ids.shape) != 1 or len(table.shape) < 2:
        raise InvalidOperator(
            f"the inputs have the shapes {list(ids.tensor.shape)} and {list(table.shape)}; the "
            "first must be a list of row numbers, and the second a table of 2 or more dimensions"
        )
    outside = ids.values[(ids.values < 0) | (ids.values >= table.shape[0])]
    if outside.size:
        raise Unsupported(f"row {outside[0]} is outside its table of {table.shape[0]} rows")
    rows: Array = table.values[ids.values]
    if table.dtype.is_float or not call.output.dtype.is_float:
        return rows
    # Early converters stored symmetric int8 tables under the type uint8.
    steps = rows.view(np.int8) if table.dtype is DType.UINT8 else rows - np.float32(table.zero)
    return np.asarray(steps.astype(np.float32) * _scales(call, table, ids.values))


def _scales(call: Call, table: Operand, ids: Array) -> Array:
    if size := block_size(table.tensor):
        scales = table.prepared("blocks", lambda: block_scales(call.graph, table.tensor))
        return np.repeat(scales[ids], size, axis=-1)
    if table.scales.size == 1:
        return table.scales
    quant = table.tensor.quant
    if quant and (quant.dimension, quant.scale.size) != (0, table.shape[0]):
        raise InvalidOperator(f'"{table.tensor.name}" needs one scale, or one for each row')
    return np.reshape(table.scales[ids], (-1, *[1] * (len(table.shape) - 1)))

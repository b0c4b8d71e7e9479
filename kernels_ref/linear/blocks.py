"""Blockwise quantization: one scale for each run of weights along the last axis."""

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import ABSENT, Graph, Tensor
from kernels_ref.errors import InvalidOperator, Unsupported


def block_size(weights: Tensor) -> int:
    """0 unless the weights are blockwise."""
    return weights.quant.blocks.size if weights.quant and weights.quant.blocks else 0


def block_scales(graph: Graph, weights: Tensor) -> Array:
    """The scales as float32, in the weights' shape but with one entry for each block."""
    assert weights.quant and weights.quant.blocks
    blocks = weights.quant.blocks
    scales = graph.tensors[blocks.scales]
    if scales.data is None or scales.dtype not in (DType.FLOAT16, DType.FLOAT32):
        raise Unsupported(f'the block scales of "{weights.name}" are not a float constant')
    zero_points = None if blocks.zero_points == ABSENT else graph.tensors[blocks.zero_points].data
    if zero_points is not None and zero_points.dtype.kind != "f" and zero_points.any():
        raise Unsupported(f'"{weights.name}" has zero points per block')
    if weights.shape[-1] % blocks.size or scales.data.size * blocks.size != weights.size:
        raise InvalidOperator(
            f'"{weights.name}", of shape {list(weights.shape)}, does not divide into '
            f"{scales.data.size} blocks of {blocks.size} along its last dimension"
        )
    return scales.data.astype(np.float32).reshape(*weights.shape[:-1], -1)

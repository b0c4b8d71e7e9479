"""The multiply-accumulates of one run of an operator."""

from contextlib import suppress
from math import prod

from flatbuf.roles import CELLS, channel_axis
from workbench.linting.sites import UNDECIDED, Node


def macs(node: Node) -> int:
    """Of layers and recurrent cells, with the taps that fall on padding. Other operators have 0."""
    with suppress(*UNDECIDED):
        return _macs(node)
    return 0


def _macs(node: Node) -> int:
    if node.code in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "CONV_3D"):
        weights = node.input(1)
        axis = -1 if node.code == "CONV_3D" else channel_axis(node.op, weights.rank)
        return node.output.tensor.size * weights.tensor.size // weights.tensor.shape[axis]
    if node.code in ("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"):
        return prod(node.input(2).tensor.shape[:-1]) * node.input(1).tensor.size
    if node.code == "BATCH_MATMUL":
        depth = node.input().tensor.shape[-2 if node.op.options.get("adj_x") else -1]
        return node.output.tensor.size * depth
    if node.code in CELLS:
        matrices = (v.tensor for v in node.inputs[1:] if v.rank == 2 and not v.tensor.is_variable)
        return prod(node.input().tensor.shape[:-1]) * sum(matrix.size for matrix in matrices)
    return 0

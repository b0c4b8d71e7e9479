"""A bound on the integer sums inside a recurrent cell: sound, but not always reached."""

import numpy as np

from flatbuf.dtype import Array
from workbench.linting.sites import Node, Value


def recurrent_bound(node: Node) -> int | None:
    """max|x| · Σ|w| + |bias| over the rows of every matrix. None if the cell has no such sums."""
    x, *others = node.inputs
    if node.code == "SVDF" and x.dtype.is_integer:
        return max(_reach(x) * int(_row_sums(node.input(1)).max()), _time_bound(node))
    integers = [v for v in others if v.dtype.is_integer and not v.tensor.is_variable]
    matrices = [int(_row_sums(v).max()) for v in integers if v.rank == 2]
    if not matrices:
        return None
    biases = [int(_magnitudes(v).max()) for v in integers if v.dtype.bits >= 32]
    return _reach(x) * max(matrices) + max(biases, default=0)


def _time_bound(svdf: Node) -> int:
    """Each unit sums `rank` filters over the state's whole memory."""
    weights = _row_sums(svdf.input(2)).reshape(-1, svdf.op.options["rank"]).sum(axis=1)
    bias = _magnitudes(svdf.input(3)) if svdf.has_input(3) else 0
    return int((max(map(abs, svdf.input(4).extremes)) * weights + bias).max())


def _reach(x: Value) -> int:
    """The widest |value − zero point| of the input's type. A float is quantized to 8 bits."""
    return (1 << x.dtype.bits) - 1 if x.dtype.is_integer else 255


def _row_sums(weights: Value) -> Array:
    sums: Array = np.abs(weights.data.astype(np.int64) - weights.zero).sum(axis=1)
    return sums


def _magnitudes(value: Value) -> Array:
    return np.abs(value.data.astype(np.int64))

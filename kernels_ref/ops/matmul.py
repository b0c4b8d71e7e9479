"""FULLY_CONNECTED and BATCH_MATMUL."""

from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array, Shape
from flatbuf.model import Op
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.layout.axes import require_axes
from kernels_ref.layout.stacking import has_rows, is_constant, one_input_varies
from kernels_ref.linear.layer import Layer
from kernels_ref.linear.product import Product, centred, tall_product
from kernels_ref.linear.schemes import layer_kernel
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.making import densify


@dataclass(frozen=True)
class MatrixProduct(Product):
    """[..., row, depth] times [..., depth, channel]. The leading axes broadcast."""

    channel_axis: int

    def columns(self, weights: Array) -> Array:
        return weights if self.channel_axis == -1 else weights.swapaxes(-1, -2)

    def sums(self, x: Array, columns: Array, zero: int = 0) -> Array:
        if columns.ndim > 2:
            return np.asarray(centred(x, zero, columns) @ columns)
        # One tall product is faster than a stack of short ones.
        sums = tall_product(x.reshape(-1, len(columns)), columns, zero)
        return sums.reshape(*x.shape[:-1], columns.shape[1])

    def terms(self, x: Array, columns: Array, index: Shape, fill: int) -> tuple[Array, Array]:
        stack = np.broadcast_shapes(x.shape[:-2], columns.shape[:-2])
        rows, matrices = (np.broadcast_to(a, stack + a.shape[-2:]) for a in (x, columns))
        return rows[index[:-1]], matrices[index[:-2]][:, index[-1]]


def _rows_stack(call: Call, op: Op) -> bool:
    return one_input_varies(call, op) and has_rows(call, op)


@layer_kernel("FULLY_CONNECTED", stacks=_rows_stack)
def fully_connected(call: Call, x: Operand, weights: Operand, bias: Operand | None = None) -> Layer:
    if call.options.get("weights_format", "DEFAULT") != "DEFAULT":
        raise Unsupported("shuffled weights have no reference kernel")
    if weights.tensor.sparsity:
        weights = _densified(call, weights)
    require_axes(weights, "output channels", "depth")
    depth, keeps_dims = weights.shape[1], call.options.get("keep_num_dims", False)
    if x.shape[-1] != depth if keeps_dims else x.values.size % depth:
        raise InvalidOperator(
            f"the input, of shape {list(x.tensor.shape)}, does not divide into rows of {depth}, "
            f'the last dimension of "{weights.tensor.name}"'
        )
    rows = x if keeps_dims else Operand(x.tensor, x.values.reshape(-1, depth))
    return Layer(call, MatrixProduct(channel_axis=-2), rows, weights, bias)


def _densified(call: Call, sparse: Operand) -> Operand:
    return sparse.prepared(
        "dense", lambda: Operand(sparse.tensor, densify(call, sparse).baseline, sparse.is_constant)
    )


def _matrices_stack(call: Call, op: Op) -> bool:
    x, y = (call.graph.tensors[index].shape for index in op.inputs)
    if not one_input_varies(call, op):
        return len(x) == len(y) > 2 and not any(is_constant(call.graph, i) for i in op.inputs)
    if len(x) == len(y) == 2:
        return not call.options.get("adj_x")
    return len(x) > len(y) or (len(x) == len(y) and y[0] == 1)


@layer_kernel("BATCH_MATMUL", stacks=_matrices_stack)
def batch_matmul(call: Call, x: Operand, y: Operand) -> Layer:
    if min(len(x.shape), len(y.shape)) < 2:
        raise InvalidOperator("both inputs must have at least 2 dimensions")
    rows = Operand(x.tensor, x.values.swapaxes(-1, -2)) if call.options.get("adj_x") else x
    product = MatrixProduct(channel_axis=-2 if call.options.get("adj_y") else -1)
    if rows.shape[-1] != (depth := product.columns(y.values).shape[-2]):
        raise InvalidOperator(
            f'rows of {rows.shape[-1]} in "{x.tensor.name}" meet columns of {depth} in '
            f'"{y.tensor.name}". adj_x and adj_y swap the last two dimensions of each.'
        )
    return Layer(call, product, rows, y)

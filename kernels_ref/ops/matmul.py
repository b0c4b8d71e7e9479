"""FULLY_CONNECTED and BATCH_MATMUL."""

from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array, Shape
from flatbuf.model import Op
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.linear.layer import Layer, require_rank
from kernels_ref.linear.product import Product
from kernels_ref.linear.schemes import LAYER_RULES, compute
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import FLOAT, QUANTIZED, kernel
from kernels_ref.results import Result


@dataclass(frozen=True)
class Dense(Product):
    """Rows of the input times one matrix."""

    def sums(self, x: Array, columns: Array) -> Array:
        sums: Array = x.reshape(-1, len(columns)) @ columns
        return sums.reshape(*x.shape[:-1], columns.shape[1])

    def terms(self, x: Array, columns: Array, index: Shape, fill: int) -> tuple[Array, Array]:
        return x[index[:-1]], columns[:, index[-1]]


def only_input_varies(call: Call, op: Op) -> bool:
    graph = call.graph
    return all(
        index < 0 or graph.tensors[index].data is not None or index in graph.folded
        for index in op.inputs[1:]
    )


@kernel("FULLY_CONNECTED", types=(*QUANTIZED, *FLOAT), rules=LAYER_RULES, stacks=only_input_varies)
def fully_connected(
    call: Call, x: Operand, weights: Operand, bias: Operand | None = None
) -> Result:
    if call.options.get("weights_format", "DEFAULT") != "DEFAULT":
        raise Unsupported("shuffled weights have no reference kernel")
    require_rank(weights, "output channels", "depth")
    depth, keeps_dims = weights.shape[1], call.options.get("keep_num_dims", False)
    if x.shape[-1] != depth if keeps_dims else x.values.size % depth:
        raise InvalidOperator(
            f"the input, of shape {list(x.shape)}, does not divide into rows of {depth}, "
            f'the last dimension of "{weights.tensor.name}"'
        )
    rows = x if keeps_dims else Operand(x.tensor, np.reshape(x.values, (-1, depth)))
    return compute(Layer(call, Dense(), rows, weights, bias))

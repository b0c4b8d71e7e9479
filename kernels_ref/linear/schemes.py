"""Registers an operator that sums products, and picks its scheme from its operands' types."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps

from flatbuf import roles
from flatbuf.dtype import Array, DType
from kernels_ref.errors import Unsupported
from kernels_ref.layout.stacking import Stacks
from kernels_ref.linear.floating import DYNAMIC_RULES, dynamic_range_layer, float_layer
from kernels_ref.linear.integer import integer_layer, raw_sums
from kernels_ref.linear.layer import Layer
from kernels_ref.registry import FLOAT, QUANTIZED, kernel
from kernels_ref.results import Result
from kernels_ref.rules import LAYER_RULES, Rule

Arrange = Callable[..., Layer]
"""Takes a kernel's arguments, checks them, and says how they are multiplied."""

LAYERS: dict[str, Arrange] = {}

_NARROW = (DType.INT8, DType.UINT8, DType.INT4, DType.INT2)
_Scheme = Callable[[Layer], Result | Array]


def _quantized(layer: Layer) -> Result | Array:
    output = layer.call.output.dtype
    if output is DType.INT32 and layer.call.code == "BATCH_MATMUL":
        return raw_sums(layer)
    if output not in QUANTIZED:
        raise Unsupported(f"{layer.call.code} has no reference kernel from integers to {output}")
    return integer_layer(layer)


_SCHEMES: Sequence[tuple[Sequence[DType], Sequence[DType], _Scheme, Mapping[str, Rule | str]]] = (
    # input, weights, arithmetic, rules
    (QUANTIZED, (*_NARROW, DType.INT16), _quantized, LAYER_RULES),
    (FLOAT, _NARROW, dynamic_range_layer, DYNAMIC_RULES),
    (FLOAT, (*FLOAT, DType.FLOAT16), float_layer, {}),
)


def layer_kernel(code: str, *, stacks: Stacks) -> Callable[[Arrange], Arrange]:
    """Register one kernel for each scheme."""
    at = roles.LAYERS[code]

    def register(arrange: Arrange) -> Arrange:
        LAYERS[code] = arrange
        for inputs, weights, scheme, rules in _SCHEMES:
            types = {at.data: inputs, at.weights: weights}
            kernel(code, types=types, rules=rules, stacks=stacks)(_composed(scheme, arrange))
        return arrange

    return register


def _composed(scheme: _Scheme, arrange: Arrange) -> Callable[..., Result | Array]:
    return wraps(arrange)(lambda *arguments: scheme(arrange(*arguments)))

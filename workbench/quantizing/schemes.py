"""The schemes: what each asks of the quantizer, and how to tell which one an operator has."""

from dataclasses import dataclass

from flatbuf.dtype import DType
from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import ABSENT, Graph, Op
from workbench.accuracy.reals import is_packed

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_TABLES = ("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP")
_LAYER_WORDS = ("CONV", "FULLY_CONNECTED", "MATMUL", "LSTM", "RNN", "SVDF")


@dataclass(frozen=True)
class Scheme:
    name: str
    weights: int | None = None
    """Bits; None leaves them float, and so with `activations`."""
    activations: int | None = None
    in_float: bool = False
    """Whether the weights are unpacked by a DEQUANTIZE, and the sums are float."""

    def for_operator(self, graph: Graph, op: Op) -> "Scheme":
        """What this scheme comes to for one operator, which may have no weights to narrow."""
        if has_weights(graph, op):
            return self
        return INT8 if self is INT4 else self if self.activations else FLOAT


FLOAT = Scheme("float")
INT8 = Scheme("int8", 8, 8)
INT16X8 = Scheme("int16x8", 8, 16)
INT4 = Scheme("int4", 4, 8)
WEIGHT_ONLY = Scheme("weight-only-int8", 8, in_float=True)
DYNAMIC = Scheme("dynamic-int8", 8)
SCHEMES = {scheme.name: scheme for scheme in (INT8, INT16X8, WEIGHT_ONLY, DYNAMIC, INT4, FLOAT)}


def scheme_named(name: str) -> Scheme:
    if name not in SCHEMES:
        hint = did_you_mean(name, SCHEMES) or f"The schemes are {', '.join(SCHEMES)}."
        raise InputError(f'There is no scheme "{name}". {hint}')
    return SCHEMES[name]


def scheme_of(graph: Graph, op: Op) -> Scheme | None:
    """The nearest scheme to an operator's types. None if it handles no real numbers."""
    used = [index for index in (*op.inputs, *op.outputs) if index != ABSENT]
    tensors = [graph.tensors[index] for index in used]
    packed = [tensor for tensor in tensors if tensor.data is not None and is_packed(tensor)]
    activations = [tensor for tensor in tensors if tensor.data is None and tensor.is_quantized]
    if activations:
        if all(tensor.dtype is DType.INT16 for tensor in activations):
            return INT16X8
        return INT4 if any(tensor.dtype.bits < 8 for tensor in packed) else INT8
    if not any(tensor.dtype.is_float for tensor in tensors):
        return None
    if packed:
        return DYNAMIC
    unpackers = (graph.ops[graph.producers[index]] for index in used if index in graph.folded)
    is_weight_only = any(is_packed(graph.tensors[op.inputs[0]]) for op in unpackers)
    return WEIGHT_ONLY if is_weight_only else FLOAT


def has_weights(graph: Graph, op: Op) -> bool:
    """Whether it is a layer or a lookup with a constant matrix of real numbers."""
    if op.code not in _TABLES and not any(word in op.code for word in _LAYER_WORDS):
        return False
    constants = (
        graph.tensors[index]
        for index in op.inputs
        if index != ABSENT and (graph.tensors[index].data is not None or index in graph.folded)
    )
    return any(len(t.shape) > 1 and (t.dtype.is_float or is_packed(t)) for t in constants)

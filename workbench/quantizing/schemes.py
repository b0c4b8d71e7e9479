"""The schemes: what each asks of the quantizer, and how to tell which one an operator has."""

from dataclasses import dataclass

from flatbuf.dtype import DType
from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import ABSENT, Graph, Op, Tensor
from kernels_ref.linear.blocks import block_size
from workbench.accuracy.reals import is_packed

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_TABLES = ("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP")
_LAYER_WORDS = ("CONV", "FULLY_CONNECTED", "MATMUL", "LSTM", "RNN", "SVDF")


@dataclass(frozen=True)
class Scheme:
    name: str
    weights: int | None = None
    """Bits; None leaves them float32, and so with `activations`."""
    activations: int | None = None
    in_float: bool = False
    """Whether the weights are unpacked by a DEQUANTIZE, and the sums are float."""
    block: int = 0
    """How many weights share a scale, where that is not a whole channel."""
    fallback: "Scheme | None" = None
    """For an operator that cannot take this scheme. Without one, it stays in float."""

    def for_operator(self, graph: Graph, op: Op) -> "Scheme":
        """What this scheme comes to for one operator, which may have no weights to narrow."""
        if weights_of(graph, op):
            return self
        return (self.fallback or self) if self.activations else FLOAT


FLOAT = Scheme("float")
FLOAT16 = Scheme("float16", 16, in_float=True)
INT8 = Scheme("int8", 8, 8)
INT16X8 = Scheme("int16x8", 8, 16)
INT4 = Scheme("int4", 4, 8, fallback=INT8)
WEIGHT_ONLY = Scheme("weight-only-int8", 8, in_float=True)
WEIGHT_ONLY4 = Scheme("weight-only-int4", 4, in_float=True, fallback=WEIGHT_ONLY)
DYNAMIC = Scheme("dynamic-int8", 8)
DYNAMIC4 = Scheme("dynamic-int4", 4, fallback=DYNAMIC)
BLOCKWISE = Scheme("blockwise-int4", 4, block=32, fallback=DYNAMIC4)
SCHEMES = {
    scheme.name: scheme
    for scheme in (
        *(INT8, INT16X8, INT4, DYNAMIC, DYNAMIC4, BLOCKWISE),
        *(WEIGHT_ONLY, WEIGHT_ONLY4, FLOAT16, FLOAT),
    )
}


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
    if any(map(block_size, packed)):
        return BLOCKWISE
    if packed:
        return DYNAMIC4 if any(tensor.dtype.bits < 8 for tensor in packed) else DYNAMIC
    unpackers = (graph.ops[graph.producers[index]] for index in used if index in graph.folded)
    stored = [graph.tensors[op.inputs[0]] for op in unpackers]
    if bits := [tensor.dtype.bits for tensor in stored if is_packed(tensor)]:
        return WEIGHT_ONLY4 if min(bits) < 8 else WEIGHT_ONLY
    return FLOAT16 if any(tensor.dtype is DType.FLOAT16 for tensor in stored) else FLOAT


def weights_of(graph: Graph, op: Op) -> list[Tensor]:
    """The constant matrices of real numbers that a layer or a lookup reads."""
    if op.code not in _TABLES and not any(word in op.code for word in _LAYER_WORDS):
        return []
    constants = (graph.tensors[i] for i in op.inputs if i in graph.constants or i in graph.folded)
    return [t for t in constants if len(t.shape) > 1 and (t.dtype.is_float or is_packed(t))]

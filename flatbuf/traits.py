"""What kernels tell operators of one kind apart by, in words that can stand in a message."""

from collections.abc import Callable

import numpy as np

from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Graph, Op, Tensor
from flatbuf.roles import CELLS, LAYERS, bias_of

# The input whose type picks the kernel, where it is not the first.
_DATA_AT = {
    **{code: roles.data for code, roles in LAYERS.items()},
    **dict.fromkeys(("EMBEDDING_LOOKUP", "FILL", "SELECT", "SELECT_V2", "SPLIT"), 1),
    "SPARSE_TO_DENSE": 2,
}
_INDICES_AT = {"GATHER": 1, "GATHER_ND": 1, "DYNAMIC_UPDATE_SLICE": 2, "PAD": 1, "PADV2": 1}
_INDICES_AT |= {"ARG_MAX": 1, "ARG_MIN": 1}


def signature(graph: Graph, op: Op) -> str:
    """The trait that picks the kernel: "int8", "int16 by int8" or "float32 to int8"."""
    form = _Form(graph, op)
    if form.weights:
        return f"{form.dtype} by {form.weights.dtype}"
    if op.code in ("CAST", "QUANTIZE") and form.output:
        return f"{form.dtype} to {form.output.dtype}"
    return str(form.dtype or "any type")


def traits(graph: Graph, op: Op) -> set[str]:
    """The type of the data ("int8", "per-channel int8"), of the data and the weights
    ("int16 by int8") and of the output ("int16 output", "int8 to int16"), the rank ("rank 5"),
    the name of each option that is set, and the phrases of `_CONDITIONS`.
    """
    found = {"any type"}
    form = _Form(graph, op)
    if form.data is None or form.output is None:
        return found
    x, y = form.data.dtype, form.output.dtype
    found |= {*_spellings(form.data), f"rank {len(form.data.shape)}", f"{x} to {y}"}
    found |= {f"{y} output", *(name for name, value in op.options.items() if value)}
    if form.weights:
        found |= {f"{x} by {weights}" for weights in _spellings(form.weights)}
    if (bias := bias_of(op)) is not None:
        found |= {"a bias", f"{x} with an {graph.tensors[bias].dtype} bias"}
    if op.code in _INDICES_AT and (indices := form.input(_INDICES_AT[op.code])):
        found.add(f"{indices.dtype} indices")
    return found | {phrase for phrase, holds in _CONDITIONS.items() if holds(form)}


class _Form:
    """An operator's tensors by their role. Any may be missing from a broken model."""

    def __init__(self, graph: Graph, op: Op) -> None:
        self.graph, self.op, self.option = graph, op, op.options.get
        self.data = self.input(_DATA_AT.get(op.code, 0))
        self.output = graph.tensors[op.outputs[0]] if op.outputs else None
        self.dtype = self.data.dtype if self.data else None
        self.weights = None
        if op.code in LAYERS or op.code in CELLS:
            # An LSTM's input 1 is optional.
            self.weights = self.input(2 if op.code.endswith("LSTM") else 1)

    def input(self, position: int) -> Tensor | None:
        index = self.op.inputs[position] if position < len(self.op.inputs) else ABSENT
        return None if index == ABSENT else self.graph.tensors[index]

    def is_grouped(self) -> bool:
        x, w = self.data, self.weights
        if not (x and w and len(x.shape) == len(w.shape) == 4):
            return False
        return x.shape[3] != w.shape[3] and (x.shape_signature or ())[3:] != (-1,)

    def broadcasts_above_rank_4(self) -> bool:
        a, b = self.input(0), self.input(1)
        return bool(a and b and a.shape != b.shape and max(len(a.shape), len(b.shape)) > 4)

    def shifts_hidden_state(self) -> bool:
        """Of an integer LSTM without a projection."""
        if len(self.op.intermediates) != 5 or self.input(16) or self.dtype is not DType.INT8:
            return False
        quant = self.graph.tensors[self.op.intermediates[4]].quant
        return bool(quant and quant.zero_point.any())

    def keeps_8_bit_scale(self) -> bool:
        x, y = self.data, self.output
        if not (x and y and x.quant and y.quant and x.dtype.bits == 8):
            return False
        return _scales(x) == _scales(y) and np.array_equal(x.quant.zero_point, y.quant.zero_point)

    def enlarges(self) -> bool:
        a, b, y = (_scales(tensor) for tensor in (self.input(0), self.input(1), self.output))
        return self.op.code == "MUL" and bool(a and b and y) and a[0] * b[0] >= y[0] > 0


def _scales(tensor: Tensor | None) -> list[float]:
    """The first two, which tell none from one from many."""
    return tensor.quant.scale[:2].tolist() if tensor and tensor.quant else []


def _spellings(tensor: Tensor) -> list[str]:
    kind = ("unquantized", "per-tensor", "per-channel")[len(_scales(tensor))]
    if tensor.quant and tensor.quant.blocks:
        kind = "blockwise"
    return [str(tensor.dtype), f"{kind} {tensor.dtype}"]


_CONDITIONS: dict[str, Callable[[_Form], object]] = {
    "a hidden state with a zero point": _Form.shifts_hidden_state,
    "a fused activation": lambda f: f.option("fused_activation_function", "NONE") != "NONE",
    "a multiplier of 1 or more": _Form.enlarges,
    "asymmetric dynamic range": lambda f: (
        f.option("asymmetric_quantize_inputs")
        and f.dtype is DType.FLOAT32
        and f.weights
        and f.weights.dtype.is_integer
    ),
    "broadcasting above rank 4": _Form.broadcasts_above_rank_4,
    "dilation": lambda f: f.option("dilation_w_factor", 1) * f.option("dilation_h_factor", 1) > 1,
    "grouping": lambda f: f.op.code == "CONV_2D" and f.is_grouped(),
    "int16 with quantized_bias_type": lambda f: (
        f.dtype is DType.INT16 and f.option("quantized_bias_type", "FLOAT32") != "FLOAT32"
    ),
    "8 bits without rescaling": _Form.keeps_8_bit_scale,
    "per-channel output": lambda f: len(_scales(f.output)) > 1,
    "rescaled int16": lambda f: f.dtype is DType.INT16 and not f.option("pot_scale_int16", True),
    "several axes": lambda f: (axes := f.input(1)) and axes.size > 1,
    "shuffled weights": lambda f: f.option("weights_format", "DEFAULT") != "DEFAULT",
    "sparse weights": lambda f: f.weights and f.weights.sparsity,
    "the basic kernel": lambda f: f.option("kernel_type") == "BASIC",
    "two inputs": lambda f: len(f.op.inputs) == 2,
}

"""What makes a graph one that can be run at all: its wiring, and its constants' data."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from weakref import WeakKeyDictionary

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import ABSENT, NEWER_CODE, Graph
from flatbuf.recipe.ops.operators import bounds, operator_for
from flatbuf.roles import CELLS, LAYERS
from kernels_ref.errors import Unsupported
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import File, Node, Value
from workbench.support.text import count, dimensions

_WEIGHTED = (*LAYERS, *CELLS, "CONV_3D", "CONV_3D_TRANSPOSE", "EMBEDDING_LOOKUP")
_READERS: WeakKeyDictionary[Graph, defaultdict[int, set[str]]] = WeakKeyDictionary()

# The input gate, the peepholes, the projection and the layer normalization.
_LSTM = (1, 5, 9, 10, 11, 12, 16, 17, 20, 21, 22, 23)
_OPTIONAL: dict[str, Collection[int]] = {
    **{code: (roles.bias,) for code, roles in LAYERS.items() if roles.bias},
    **dict.fromkeys(("CONV_3D", "LSH_PROJECTION", "PAD", "PADV2"), (2,)),
    **dict.fromkeys(("CONV_3D_TRANSPOSE", "SVDF"), (3,)),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), _LSTM),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (*_LSTM[:8], *(at + 17 for at in _LSTM[:8]), *range(39, 48)),
    "BIDIRECTIONAL_SEQUENCE_RNN": (9, 10, 11),
    "RESHAPE": (1,),
}


@rule(
    "missing-input",
    Severity.ERROR,
    Node,
    remedy="Connect an operand there. Kernels refuse the model, or read outside their memory.",
)
def missing_input(node: Node) -> Iterator[Hit]:
    """An input that the operator needs is left out, or is -1."""
    if node.code == "CUSTOM" or node.code.startswith(NEWER_CODE):
        return
    least, _ = bounds(operator_for(node.code).inputs)
    for position in range(max(least, len(node.op.inputs))):
        if not node.has_input(position) and position not in _OPTIONAL.get(node.code, ()):
            yield Hit(f"is computed without the required input {position}", position=position)


@rule(
    "operator-order",
    Severity.ERROR,
    Node,
    remedy="Put each operator after those whose outputs it reads. Runtimes take them in the "
    "file's order. To feed a value back, use a variable.",
)
def operator_order(node: Node) -> Iterator[Hit]:
    """An operator reads its own output, or that of a later operator."""
    for value in node.inputs:
        writer = node.graph.producers.get(value.index, ABSENT)
        if writer >= node.index and not value.tensor.is_variable:
            whose = "its own output" if writer == node.index else f"the output of #{writer}"
            yield Hit(f"is read before it is written: it is {whose}", value, written_by=writer)


@rule(
    "overwritten-operand",
    Severity.ERROR,
    Node,
    remedy="Give the operator an output of its own.",
)
def overwritten_operand(node: Node) -> Iterator[Hit]:
    """An operator writes to a model input, or to another operator's output."""
    for value in node.outputs:
        if value.index in node.graph.inputs:
            yield Hit("is written, though it is an input of the graph", value)
        elif (last := node.graph.producers[value.index]) != node.index:
            yield Hit(f"is written again by #{last}", value, written_by=last)


@rule(
    "missing-data",
    Severity.ERROR,
    Value,
    remedy="Give it data (a `filler` in a recipe), or make it an input. LiteRT refuses most such "
    "models, and TFLite Micro reads whatever its arena holds.",
)
def missing_data(value: Value) -> Iterator[Hit]:
    """An operand is read, but has no data, and is no input, variable or operator's output."""
    graph, tensor = value.graph, value.tensor
    given = tensor.data is not None or tensor.is_variable or not tensor.size
    if given or value.index in graph.producers or value.index in graph.inputs:
        return
    # A custom operator, such as Vela's, may take such an operand as scratch memory.
    if value.index in graph.outputs or _readers(value) - {"CUSTOM"}:
        if File(value.model).lacks_external_constants:
            raise Unsupported("its data may be in another file")
        yield Hit("is read, but it has no data and nothing writes it")


@rule(
    "data-size",
    Severity.ERROR,
    Value,
    remedy="Correct its shape, its type or its data. A kernel reads as much as the shape says.",
)
def data_size(value: Value) -> Iterator[Hit]:
    """A constant holds fewer values than its shape has. A warning if it holds more."""
    tensor = value.tensor
    if tensor.data is not None and not tensor.sparsity and tensor.data.size != tensor.size:
        held = tensor.data.size
        message = f"holds {count(held, 'value')}, but its shape is {dimensions(tensor.shape)}"
        severity = Severity.WARNING if held > tensor.size else None
        yield Hit(message, None, severity, count=held, expected=tensor.size)


@rule(
    "non-finite-constant",
    Severity.ERROR,
    Value,
    remedy="Training diverged, or a cast to float16 overflowed. Export the model again from "
    "finite weights.",
    rank_by="count",
)
def non_finite_constant(value: Value) -> Iterator[Hit]:
    """Weights or a bias hold NaN or infinity. A warning for NaN in any other constant."""
    if not value.is_constant or not (value.dtype.is_float or value.dtype is DType.BFLOAT16):
        return
    floats = _floats(value)
    if np.isfinite(floats).all():
        return
    # Masks and paddings are often infinite on purpose.
    is_weight = not _readers(value).isdisjoint(_WEIGHTED)
    if bad := np.count_nonzero(~np.isfinite(floats) if is_weight else np.isnan(floats)):
        what = "NaN" if np.isnan(floats).any() else "infinity"
        message = f"holds {what} in {bad:,} of {count(floats.size, 'value')}"
        yield Hit(message, None, None if is_weight else Severity.WARNING, count=bad)


def _floats(value: Value) -> Array:
    if value.dtype is DType.BFLOAT16:
        return (value.data.astype(np.uint32) << 16).view(np.float32)
    return value.data


def _readers(value: Value) -> set[str]:
    """The codes of the operators that read it, as it is or unpacked."""
    graph = value.graph
    if graph not in _READERS:
        codes: defaultdict[int, set[str]] = defaultdict(set)
        for op in reversed(graph.ops):
            later = [code for i in op.outputs if i in graph.folded for code in codes[i]]
            for index in op.inputs:
                codes[index].update([op.code, *later])
        _READERS[graph] = codes
    return _READERS[graph][value.index]

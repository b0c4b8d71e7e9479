"""Operands that the kernels of every runtime turn down."""

from collections.abc import Callable, Iterator
from math import prod

from flatbuf.dtype import DType
from flatbuf.roles import LAYERS
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node, Value

_STATE = {"LSTM": (18, 19), "UNIDIRECTIONAL_SEQUENCE_LSTM": (18, 19), "SVDF": (4,), "RNN": (4,)}


def _is_sure(value: Value) -> bool:
    """Whether its declared shape is its real one. Runtimes work out those of computed operands."""
    is_fixed = -1 not in (value.tensor.shape_signature or ())
    return is_fixed and not value.subgraph and value.producer is None


def _has_no_kernel(node: Node) -> bool:
    x, weights = node.input(LAYERS[node.code].data), node.input(1)
    both_int16 = x.dtype is weights.dtype is DType.INT16 and node.code.endswith("CONV_2D")
    per_channel_uint8 = x.dtype is DType.UINT8 and weights.scale_count > 1
    return x.dtype.bits < 8 or both_int16 or per_channel_uint8


def _lacks_state(node: Node) -> bool:
    state = (at for at in _STATE[node.code] if node.has_input(at))
    return not all(node.input(at).tensor.is_variable for at in state)


def _axis_is_outside(node: Node) -> bool:
    x, axis = node.input(), node.input(1)
    return _is_sure(x) and axis.is_constant and not -x.rank - 1 <= axis.data.item() <= x.rank


def _changes_size(node: Node) -> bool:
    x, sizes = node.input(), node.op.options.get("new_shape") or ()
    if node.has_input(1):
        if not node.input(1).is_constant or node.input(1).rank != 1:
            return False
        sizes = node.input(1).data.tolist()
    return _is_sure(x) and min(sizes, default=1) > 0 and prod(sizes) != x.tensor.size


def _condition_is_no_scalar(node: Node) -> bool:
    condition = node.model.graphs[node.op.options["cond_subgraph_index"]]
    return condition.tensors[condition.outputs[0]].size != 1


_MISFITS: list[tuple[str, Callable[[Node], bool], str]] = [
    (" ".join(LAYERS), _has_no_kernel, "no kernel takes its types of input and weights"),
    (" ".join(_STATE), _lacks_state, "its state is not a variable"),
    ("ADD SUB MUL DIV", lambda n: n.input().dtype is DType.STRING, "it does not take strings"),
    (
        "FULLY_CONNECTED",
        lambda n: bool((sparse := n.input(1).tensor.sparsity) and len(sparse.block_map) > 1),
        "its sparse weights have blocks in both dimensions",
    ),
    ("L2_POOL_2D", lambda n: not n.input().dtype.is_float, "it takes only floats"),
    (
        "PADV2",
        lambda n: n.has_input(2) and n.input(2).dtype is not n.input().dtype,
        "its padding value has another type than its input",
    ),
    ("EXPAND_DIMS", _axis_is_outside, "its axis is outside the input's dimensions"),
    ("FILL", lambda n: _is_sure(n.input(1)) and n.input(1).rank > 0, "its value is not a scalar"),
    ("RESHAPE", _changes_size, "the new shape has another number of elements"),
    (
        "SLICE",
        lambda n: (
            _is_sure(n.input())
            and _is_sure(n.input(1))
            and n.input(1).tensor.size != n.input().rank
        ),
        "it needs one start for each of the input's dimensions",
    ),
    (
        "SLICE",
        lambda n: n.input(1).is_constant and bool((n.input(1).data < 0).any()),
        "it starts at a negative index",
    ),
    ("WHILE", _condition_is_no_scalar, "its condition is not a single value"),
]


@rule(
    "invalid-operands",
    Severity.ERROR,
    Node,
    {code for codes, *_ in _MISFITS for code in codes.split()},
    remedy="Correct the operator, or convert the model again.",
)
def invalid_operands(node: Node) -> Iterator[Hit]:
    """An operator's operands have types, shapes or values that no runtime takes."""
    for codes, holds, cause in _MISFITS:
        if node.code in codes.split() and holds(node):
            yield Hit(f"cannot be computed: {cause}")

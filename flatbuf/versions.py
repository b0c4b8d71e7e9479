"""The version that an operator needs, and the oldest runtime that a model needs.

Runtimes are numbered as TensorFlow's releases are, such as 2.14.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, Self, TypeVar

from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Graph, Model, Op, Tensor
from flatbuf.roles import CELLS, LAYERS, bias_of
from flatbuf.version_tables import RELEASES, UNVERSIONED, VERSIONS

METADATA = "min_runtime_version"
_METADATA_BYTES = 16

_T = TypeVar("_T")


class Release(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split(".")))

    def __str__(self) -> str:
        return ".".join(map(str, self if self.patch else self[:2]))


FIRST = Release(1, 5)
OUTSIDE_BUFFERS = Release(2, 14)
"""The first runtime that reads constants from after the flatbuffer."""


def by_code(table: Mapping[str, _T]) -> dict[str, _T]:
    """Of a table whose keys name several operators."""
    return {code: row for codes, row in table.items() for code in codes.split()}


_VERSIONS, _UNVERSIONED = by_code(VERSIONS), by_code(UNVERSIONED)
_RELEASES = {code: [*map(Release.parse, row.split())] for code, row in by_code(RELEASES).items()}

# The input whose type picks the kernel, where it is not the first.
_DATA_AT = {
    **{code: roles.data for code, roles in LAYERS.items()},
    **dict.fromkeys(("EMBEDDING_LOOKUP", "FILL", "SELECT", "SELECT_V2", "SPLIT"), 1),
    "SPARSE_TO_DENSE": 2,
}
_INDICES_AT = {"GATHER": 1, "GATHER_ND": 1, "DYNAMIC_UPDATE_SLICE": 2}


def needed_version(graph: Graph, op: Op) -> tuple[int, str]:
    """The lowest version of the operator that has all its traits, and the trait that decides."""
    return max(_having(graph, op, _VERSIONS), default=(1, "any type"))


def first_release(code: str, version: int) -> Release | None:
    """None for a custom operator, and for an operator or version that is newer than our table."""
    releases = _RELEASES.get(code, [])
    return releases[version - 1] if 1 <= version <= len(releases) else None


def needed_release(graph: Graph, op: Op) -> tuple[Release, str]:
    """The oldest runtime that computes the operator, whatever version it states, and why."""
    version, trait = needed_version(graph, op)
    late = [(Release.parse(since), why) for since, why in _having(graph, op, _UNVERSIONED)]
    return max([(first_release(op.code, version) or FIRST, trait), *late])


def needed_runtime(model: Model) -> Release:
    """The oldest runtime that accepts each operator's stated version, and computes it."""
    needs = (
        max(needed_release(graph, op)[0], first_release(op.code, op.version) or FIRST)
        for graph in model.graphs
        for op in graph.ops
    )
    return max([OUTSIDE_BUFFERS if model.external_data else FIRST, *needs])


def stated_runtime(model: Model) -> str | None:
    """The text of the model's `min_runtime_version`."""
    stored = dict(model.metadata).get(METADATA)
    return None if stored is None else stored.rstrip(b"\0").decode(errors="backslashreplace")


def with_versions(model: Model) -> Model:
    """With the versions and the `min_runtime_version` that it needs, be they higher or lower.

    As from the converter, the operators of one kind share a version. One that is newer than our
    table stays as it is.
    """
    needed: dict[str, int] = {}
    for graph in model.graphs:
        for op in graph.ops:
            is_known = first_release(op.code, op.version) is not None
            version = max(needed_version(graph, op)[0], 1 if is_known else op.version)
            needed[op.label] = max(version, needed.get(op.label, 1))
    graphs = (
        replace(graph, ops=tuple(replace(op, version=needed[op.label]) for op in graph.ops))
        for graph in model.graphs
    )
    versioned = replace(model, graphs=tuple(graphs))
    text = ".".join(map(str, needed_runtime(versioned))).encode().ljust(_METADATA_BYTES, b"\0")
    others = (entry for entry in model.metadata if entry[0] != METADATA)
    return replace(versioned, metadata=((METADATA, text), *others))


def traits(graph: Graph, op: Op) -> set[str]:
    """What kernels tell operators of one kind apart by, in words that can stand in a message.

    They are the type of the data ("int8", "per-channel int8"), of the data and the weights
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
    if op.code in _INDICES_AT and (indices := form.input(_INDICES_AT[op.code])):
        found.add(f"{indices.dtype} indices")
    return found | {phrase for phrase, holds in _CONDITIONS.items() if holds(form)}


def _having(graph: Graph, op: Op, table: Mapping[str, Mapping[str, _T]]) -> list[tuple[_T, str]]:
    row = table.get(op.code)
    return [(row[trait], trait) for trait in traits(graph, op) & row.keys()] if row else []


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
        return bool(x and w and len(x.shape) == len(w.shape) == 4 and x.shape[3] != w.shape[3])

    def broadcasts_above_rank_4(self) -> bool:
        a, b = self.input(0), self.input(1)
        return bool(a and b and a.shape != b.shape and max(len(a.shape), len(b.shape)) > 4)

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
    "a bias": lambda f: bias_of(f.op) is not None,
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
    "per-channel output": lambda f: len(_scales(f.output)) > 1,
    "rescaled int16": lambda f: f.dtype is DType.INT16 and not f.option("pot_scale_int16", True),
    "shuffled weights": lambda f: f.option("weights_format", "DEFAULT") != "DEFAULT",
    "sparse weights": lambda f: f.weights and f.weights.sparsity,
    "the basic kernel": lambda f: f.option("kernel_type") == "BASIC",
    "two inputs": lambda f: len(f.op.inputs) == 2,
}

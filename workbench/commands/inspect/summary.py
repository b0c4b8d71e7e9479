"""What `inspect` tells, as a record. Field names are the JSON's."""

from collections.abc import Mapping
from dataclasses import dataclass

from flatbuf.dtype import DType
from flatbuf.model import Graph, Tensor
from flatbuf.tflite.buffers import stored_size
from flatbuf.versions import needed_runtime, stated_runtime
from workbench.inputs.targets import Target
from workbench.linting.devices.ethos import is_compiled
from workbench.linting.footprint.estimate import footprint
from workbench.linting.footprint.kernels import constant_bytes
from workbench.linting.registry import figure
from workbench.linting.report import Figure, Footprint
from workbench.reports.report import ModelInfo

# The operator always writes them in this order, but converters list the model's outputs in others.
_DETECTIONS = ("boxes", "classes", "scores", "count")


@dataclass(frozen=True)
class End:
    """An input or output of the first subgraph."""

    index: int
    operand: str
    meaning: str | None = None
    """For a detector's output: "boxes", "classes", "scores" or "count"."""


@dataclass(frozen=True, kw_only=True)
class OperandRow:
    subgraph: int
    index: int
    operand: str
    role: str
    dtype: str
    shape: list[int]
    bytes: int
    scales: list[Figure]
    zero_points: list[int]


@dataclass(frozen=True, kw_only=True)
class OperatorRow:
    subgraph: int
    op_index: int
    op: str
    version: int
    inputs: list[int]
    outputs: list[int]


@dataclass(frozen=True, kw_only=True)
class Inspection:
    schema: int = 1
    model: ModelInfo
    min_runtime_version: str | None
    """As the file states it."""
    needed_runtime: str
    compiled_by_vela: bool
    footprint: Footprint
    inputs: list[End]
    outputs: list[End]
    operators: list[OperatorRow]
    operands: list[OperandRow]


def summarize(target: Target) -> Inspection:
    model, main = target.model, target.model.graphs[0]
    graphs = list(enumerate(model.graphs))
    return Inspection(
        model=ModelInfo(target.name, target.sha256),
        min_runtime_version=stated_runtime(model),
        needed_runtime=str(needed_runtime(model)),
        compiled_by_vela=is_compiled(model),
        footprint=footprint(model, len(target.whole)),
        inputs=[End(index, main.keys[index]) for index in main.inputs],
        outputs=[End(index, main.keys[index], _meaning(main, index)) for index in main.outputs],
        operators=[row for at, graph in graphs for row in _operators(at, graph)],
        operands=[row for at, graph in graphs for row in _operands(at, graph)],
    )


def roles_of(graph: Graph) -> Mapping[int, str]:
    def role(tensor: Tensor) -> str:
        if tensor.data is not None:
            return "sparse" if tensor.sparsity else "const"
        return "state" if tensor.is_variable else "temp"

    roles = dict(enumerate(map(role, graph.tensors)))
    return roles | dict.fromkeys(graph.outputs, "output") | dict.fromkeys(graph.inputs, "input")


def operand_bytes(tensor: Tensor) -> int:
    if tensor.data is not None or tensor.dtype is DType.STRING:
        return constant_bytes(tensor)
    return stored_size(tensor.size, tensor.dtype)


def _meaning(graph: Graph, index: int) -> str | None:
    op = graph.ops[graph.producers[index]] if index in graph.producers else None
    if op and op.code in ("QUANTIZE", "DEQUANTIZE") and op.inputs:
        index = op.inputs[0]
        op = graph.ops[graph.producers[index]] if index in graph.producers else None
    if op and op.custom_code == "TFLite_Detection_PostProcess":
        return dict(zip(op.outputs, _DETECTIONS, strict=False)).get(index)
    return None


def _operators(subgraph: int, graph: Graph) -> list[OperatorRow]:
    return [
        OperatorRow(
            subgraph=subgraph,
            op_index=index,
            op=op.label,
            version=op.version,
            inputs=list(op.inputs),
            outputs=list(op.outputs),
        )
        for index, op in enumerate(graph.ops)
    ]


def _operands(subgraph: int, graph: Graph) -> list[OperandRow]:
    roles = roles_of(graph)
    return [
        OperandRow(
            subgraph=subgraph,
            index=index,
            operand=graph.keys[index],
            role=roles[index],
            dtype=tensor.dtype,
            shape=list(tensor.shape),
            bytes=operand_bytes(tensor),
            scales=[figure(scale) for scale in tensor.quant.scale.tolist()] if tensor.quant else [],
            zero_points=tensor.quant.zero_point.tolist() if tensor.quant else [],
        )
        for index, tensor in enumerate(graph.tensors)
    ]

"""Faults that only show in how operators are joined."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flatbuf.model import Graph
from flatbuf.movement import carried_inputs
from workbench.linting.layers import Layer, specialized
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node, Value
from workbench.support.text import count

# An input counts as crushed when it keeps less than this share of the output's steps.
_CRUSHED = 1 / 16
_CODOMAINS = {"LOGISTIC": (0, 1), "SOFTMAX": (0, 1), "TANH": (-1, 1), "RELU6": (0, 6)}


@dataclass(frozen=True)
class _Span:
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low


@rule(
    "concat-range",
    Severity.WARNING,
    Node,
    ("CONCATENATION", "PACK"),
    remedy="Bring the inputs to similar ranges before joining them (divide pixel coordinates by "
    "the image size, say), or make them separate outputs.",
)
def concat_range(node: Node) -> Iterator[Hit]:
    """An input of a CONCATENATION or PACK provably spans under 1/16 of the output's steps."""
    y = node.output
    if not y.tensor.is_quantized:
        return
    total = (1 << y.dtype.bits) - 1
    for part in node.inputs:
        span = _narrowest_span(part)
        if not part.is_constant and span.width > 0 and span.width / y.scale < _CRUSHED * total:
            steps = span.width / y.scale
            message = (
                f"stays within {span.low:.4g} to {span.high:.4g}, which is {steps:.2g} of the "
                f"output's {total:,} steps of {y.scale:.4g}"
            )
            yield Hit(message, part, low=span.low, high=span.high, steps=steps)


@rule(
    "float-island",
    Severity.WARNING,
    Node,
    ("QUANTIZE",),
    remedy="Replace these operators with ones that have integer kernels. An integer-only "
    "accelerator hands them back to the CPU, or refuses the model.",
    rank_by="count",
)
def float_island(node: Node) -> Iterator[Hit]:
    """Float operators run between a DEQUANTIZE and a QUANTIZE."""
    ops = node.graph.ops
    # What no DEQUANTIZE feeds is preprocessing, which is no island.
    island, fed = [], set[int]()
    for index in sorted(_float_ancestors(node.graph, node.input().index)):
        if ops[index].code == "DEQUANTIZE":
            fed.update(ops[index].outputs)
        elif not fed.isdisjoint(ops[index].inputs):
            fed.update(ops[index].outputs)
            island.append(index)
    if island:
        codes = ", ".join(dict.fromkeys(ops[index].label for index in island))
        message = f"comes from {count(len(island), 'float operator')} in an integer graph: {codes}"
        yield Hit(message, count=len(island), op_indices=island)


def _float_ancestors(graph: Graph, tensor: int) -> set[int]:
    """The operators from which a path of computed floats leads to the tensor."""
    found, waiting = set[int](), [tensor]
    while waiting:
        index = graph.producers.get(tensor := waiting.pop())
        if index is None or index in found or tensor in graph.folded:
            continue
        if graph.tensors[tensor].dtype.is_float:
            found.add(index)
            waiting += graph.ops[index].inputs
    return found


def _narrowest_span(value: Value) -> _Span:
    """The tightest bound on a tensor's real values, looking back through copies and rescalings."""
    spans, seen = [_Span(-np.inf, np.inf)], set()
    while value.index not in seen:
        seen.add(value.index)
        spans += _spans(value)
        node = value.producer
        if node and node.code in ("QUANTIZE", "DEQUANTIZE"):
            value = node.input()
        elif node and len(sources := carried_inputs(node.op)) == 1:
            value = node.value(sources[0])
    return min(spans, key=lambda span: span.width)


def _spans(value: Value) -> Iterator[_Span]:
    quant, node = value.tensor.quant, value.producer
    if quant and quant.min.size and quant.max.size:
        yield _Span(float(quant.min.min()), float(quant.max.max()))
    if node and node.code in _CODOMAINS:
        yield _Span(*_CODOMAINS[node.code])
    if not value.tensor.is_quantized or value.scale_count > 1:
        return
    low, high = value.format.limits(node.activation if node else "NONE")
    if node and isinstance(layer := specialized(node), Layer) and layer.rescales:
        least, greatest = layer.output_range
        low, high = np.clip([least.min(), greatest.max()], low, high).tolist()
    yield _Span((low - value.zero) * value.scale, (high - value.zero) * value.scale)

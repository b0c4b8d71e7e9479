"""Near-tie layers in every scheme, on both sides of each condition in `layer_traits`."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Graph
from kernels_ref.layout.windows import Span
from workbench.commands.probe.series.parts import Series
from workbench.synthetic import layers
from workbench.synthetic.case import Case
from workbench.synthetic.layers import Geometry
from workbench.synthetic.ties import near_ties, tie_geometry

_CHANNELS = 63
"""Leaves another leftover for each vector width."""
_WEIGHTS = 1
"""The index of the weights, among the tensors and among the operator's inputs."""
_FOLLOW_UPS = (("single", "single24", "single_p32"), ("single16", "single16_p32", "single", "fp64"))
"""Rules that the first layer may leave together."""

Edit = Callable[[Graph], Graph]


@dataclass(frozen=True)
class _Scheme:
    dtype: DType
    per_channel: bool
    bias_type: DType = DType.INT32


_INT8 = (_Scheme(DType.INT8, True), _Scheme(DType.INT8, False))
_BYTES = (*_INT8, _Scheme(DType.UINT8, False))
_INT16 = tuple(
    _Scheme(DType.INT16, per_channel, bias_type)
    for bias_type in (DType.INT64, DType.INT32)
    for per_channel in (True, False)
)
_ALL = (*_BYTES, *_INT16)


def series() -> Iterator[Series]:
    for schemes, geometry, *edits in _layers():
        for scheme in schemes:
            yield Series(geometry.code, partial(_probes, scheme, geometry, edits))


def _layers() -> Iterator[tuple[Any, ...]]:
    """The schemes to try, a geometry, and any edits to the model."""
    for code in ("CONV_2D", "FULLY_CONNECTED"):
        several, one = (tie_geometry(code, _CHANNELS, (rows, 1)) for rows in (2, 1))
        yield _ALL, several
        yield _BYTES, tie_geometry(code, 3)  # Too few channels for the one-row kernel,
        yield _BYTES, tie_geometry(code, _CHANNELS, depth=7)  # and too shallow.
        yield _BYTES, one
        yield _BYTES, tie_geometry(code, 4, depth=8)
        for geometry in (several, one):
            yield (*_INT8, *_INT16[::2]) if geometry is several else _INT8, geometry, _int4_weights
            if code == "FULLY_CONNECTED":
                yield _ALL if geometry is several else _BYTES, geometry, _without_bias
                yield _BYTES, geometry, _computed_weights
    for rows in (2, 1):
        yield _INT8, tie_geometry("FULLY_CONNECTED", _CHANNELS, (rows, 1), depth=15), _int4_weights
    yield _BYTES, tie_geometry("CONV_2D", _CHANNELS, (2, 2), depth=3, taps=3)
    yield _BYTES, layers.conv((1, 2, 1, 12), _CHANNELS, Span(1), Span(1), groups=3)

    general = tie_geometry("DEPTHWISE_CONV_2D", _CHANNELS, (2, 1), taps=2)
    yield _ALL, general
    yield _INT8, general, _int4_weights
    yield _BYTES, layers.depthwise_conv((1, 2, 1, 1), 3, Span(1), Span(1))
    for stride in (1, 2):
        span = Span(3, stride=stride)
        fast = layers.depthwise_conv((1, 5, 5, 24), 1, span, span)
        yield _BYTES, fast
    yield _INT8, fast, _int4_weights
    for geometry in (general, fast):
        yield _BYTES[2:], geometry, _scale_axis

    transposed = tie_geometry("TRANSPOSE_CONV", _CHANNELS, (1, 1), taps=2)
    yield _ALL, transposed
    yield _ALL, transposed, _without_bias
    yield _BYTES, tie_geometry("TRANSPOSE_CONV", _CHANNELS, (1, 1))
    gapped = Span(1, stride=2, padding="SAME")
    yield _BYTES, layers.transpose_conv((1, 3, 1, _CHANNELS), 16, gapped, gapped)

    for rows in (2, 1):
        stack = tie_geometry("BATCH_MATMUL", _CHANNELS, (rows, 1))
        for last in ((), (_computed_weights,)):
            yield (_INT8[1], _INT16[1]), stack, *last
            yield _INT16[1:2], stack, _int16_weights, *last
            yield _INT8[1:], stack, _weight_zero_point, *last


def _probes(scheme: _Scheme, geometry: Geometry, edits: list[Edit]) -> Iterator[Case]:
    craft = partial(near_ties, geometry, **asdict(scheme))
    for attempt in (craft, *(partial(craft, rules=rules) for rules in _FOLLOW_UPS)):
        model, inputs = attempt()
        (graph,) = model.graphs
        if scheme.dtype is DType.UINT8:
            graph = _with_quant(graph, dimension=0)  # As converters write it.
        for edit in edits:
            graph = edit(graph)
        if _WEIGHTS in graph.inputs:
            weights = np.asarray(graph.tensors[_WEIGHTS].data)
            inputs = {**inputs, _WEIGHTS: np.stack([weights] * len(inputs[0]))}
            graph = _with_weights(graph, data=None)
        yield Case(replace(model, graphs=(graph,)), inputs)


def _with_weights(graph: Graph, **changes: Any) -> Graph:
    tensors = list(graph.tensors)
    tensors[_WEIGHTS] = replace(tensors[_WEIGHTS], **changes)
    return replace(graph, tensors=tuple(tensors))


def _with_quant(graph: Graph, **changes: Any) -> Graph:
    quant = graph.tensors[_WEIGHTS].quant
    return _with_weights(graph, quant=quant and replace(quant, **changes))


def _scale_axis(graph: Graph) -> Graph:
    return _with_quant(graph, dimension=3)


def _weight_zero_point(graph: Graph) -> Graph:
    shifted = _with_weights(graph, data=np.asarray(graph.tensors[_WEIGHTS].data) + 7)
    return _with_quant(shifted, zero_point=np.array([7]))


def _int4_weights(graph: Graph) -> Graph:
    return _with_weights(graph, dtype=DType.INT4)


def _int16_weights(graph: Graph) -> Graph:
    widened = np.asarray(graph.tensors[_WEIGHTS].data, np.int16)
    return _with_weights(graph, dtype=DType.INT16, data=widened)


def _computed_weights(graph: Graph) -> Graph:
    return replace(graph, inputs=(*graph.inputs, _WEIGHTS))


def _without_bias(graph: Graph) -> Graph:
    (op,) = graph.ops
    inputs = (*op.inputs[:-1], ABSENT) if op.code == "FULLY_CONNECTED" else op.inputs[:-1]
    return replace(graph, ops=(replace(op, inputs=inputs),))

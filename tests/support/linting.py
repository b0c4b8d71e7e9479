"""Small models for lint's tests, and what real LiteRT makes of them."""

from dataclasses import replace

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.model import ABSENT, Quant
from tests.support.judging import report
from workbench.inputs.targets import Target
from workbench.linting.run import lint

Q = Quant.of
X, W, Y = Q(0.5), Q(0.25), Q(8)
_AUTOMATIC = object()


def linted(model, **options):
    return lint(Target.of(model, "model"), **options)


def found(model, rule, **options):
    return [finding for finding in linted(model, **options).findings if finding.rule == rule]


def layer(
    code="FULLY_CONNECTED",
    *,
    weights=((1, -2, 3, 4), (5, 6, -7, 8)),
    bias=(10, -20),
    x=X,
    w=W,
    y=Y,
    b=_AUTOMATIC,
    types="int8 int8 int32 int8",
    version=4,
    **options,
):
    """One pixel through [channel, depth] weights. A convolution's filter is 1 by 1, or for a
    depthwise one, 1 by depth."""
    x_type, w_type, b_type, y_type = types.split()
    weights = np.asarray(weights)
    channels, depth = weights.shape
    x_shape, stored, y_shape = {
        "FULLY_CONNECTED": ([1, depth], weights, [1, channels]),
        "BATCH_MATMUL": ([1, depth], weights.T, [1, channels]),
        "CONV_2D": ([1, 1, 1, depth], weights[:, None, None], [1, 1, 1, channels]),
        "DEPTHWISE_CONV_2D": ([1, 1, depth, channels], weights.T[None, None], [1, 1, 1, channels]),
    }[code]
    if code.endswith("CONV_2D"):
        options, version = {"padding": "VALID", **options}, min(version, 3)
    graph = GraphBuilder()
    inputs = [graph.input("x", x_type, x_shape, x), graph.constant("w", stored, w, w_type)]
    if bias is not None:
        if b is _AUTOMATIC:
            b = Q(x.scale[0] * w.scale) if x and w else None
        inputs.append(graph.constant("b", bias, b, b_type))
    elif code == "CONV_2D":
        inputs.append(ABSENT)
    output = graph.tensor("y", y_type, y_shape, y)
    graph.op(code, inputs, [output], version=version, **options)
    return graph.model([output])


def operator(code, inputs, y, *, dtype="int8", shape=(1, 16), out=None, y_type=None, **options):
    """`inputs` has a Quant or None for a model input, an array or (array, Quant) for a constant."""
    graph = GraphBuilder()
    indices = [
        graph.input(f"x{at}", dtype, shape, given)
        if given is None or isinstance(given, Quant)
        else graph.constant(f"c{at}", *(given if isinstance(given, tuple) else [given]))
        for at, given in enumerate(inputs)
    ]
    output = graph.tensor("y", y_type or dtype, shape if out is None else out, y)
    graph.op(code, indices, [output], **options)
    return graph.model([output])


def edited(model, name, /, **fields):
    """With some fields of one tensor changed."""
    (graph,) = model.graphs
    tensors = tuple(replace(t, **fields) if t.name == name else t for t in graph.tensors)
    return replace(model, graphs=(replace(graph, tensors=tensors),))


def on_litert(model, runtime):
    """Gives "fails", "wrong" or "right", for the lowest inputs, the highest, and random ones."""
    (graph,) = model.graphs
    rng, inputs = np.random.default_rng(0), {}
    for index in graph.inputs:
        tensor = graph.tensors[index]
        low, high = tensor.dtype.limits if tensor.dtype.is_integer else (-3, 3)
        if tensor.dtype == "int32":
            low, high = 0, 1  # An index.
        ends = [np.full(tensor.shape, end) for end in (low, high)]
        drawn = rng.uniform(low, high, (4, *tensor.shape))
        inputs[index] = np.array([*ends, *drawn]).astype(tensor.dtype.numpy)
    (run,) = report(model, [runtime], inputs).runs
    if run.status == "failed":
        return "fails"
    return {"unexplained": "wrong", "unchecked": "unchecked"}.get(run.verdict, "right")

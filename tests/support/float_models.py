"""Small float networks, and an int8 quantizer of the tests' own that faults can be planted in."""

from dataclasses import replace

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import Model, Quant
from tests.support import judging
from tests.support.needs import corpus
from workbench.commands.run import joined, run_batches
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target
from workbench.inputs.workload import prepare

F32 = DType.FLOAT32


def perceptron(*, outlier=1.0, fused=True, seed=0):
    """Four dense layers and a softmax. `outlier` scales channel 5 of "h1", and "h2" undoes it."""
    rng, graph = np.random.default_rng(seed), GraphBuilder()
    x = graph.input("x", F32, (1, 32))
    for layer, width in enumerate((32, 32, 32, 8)):
        weights = rng.normal(0, 0.25, (width, 32)).astype(np.float32)
        bias = rng.normal(0, 0.1, width).astype(np.float32)
        if layer == 1:
            weights[5] *= outlier
        if layer == 2:
            weights[:, 5] /= outlier
        inputs = [x, graph.constant(f"w{layer}", weights), graph.constant(f"b{layer}", bias)]
        x = graph.tensor(f"h{layer}", F32, (1, width))
        if layer == 3 or fused:
            activation = "NONE" if layer == 3 else "RELU"
            graph.op("FULLY_CONNECTED", inputs, [x], fused_activation_function=activation)
        else:
            sums = graph.tensor(f"sums{layer}", F32, (1, width))
            graph.op("FULLY_CONNECTED", inputs, [sums])
            graph.op("RELU", [sums], [x])
    y = graph.tensor("y", F32, (1, 8))
    graph.op("SOFTMAX", [x], [y], beta=1.0)
    return graph.model([y])


def samples(count=64):
    return np.random.default_rng(1).standard_normal((count, 1, 32), np.float32)


def in_int8(model, x, *, narrowed=None, per_channel=True):
    """Calibrated by LiteRT. Every name but the input's is dropped, so that none can be matched.

    `narrowed` maps an operand's name to the share of its range that is kept.
    """
    (graph,) = model.graphs
    seen = judging.tensors(model, inputs={graph.inputs[0]: x})
    tensors = list(graph.tensors)
    for index, tensor in enumerate(tensors):
        if tensor.data is None:
            values = seen[tensor.name] * (narrowed or {}).get(tensor.name, 1)
            low, high = min(values.min(), 0), max(values.max(), 0)
            scale = (high - low) / 255
            quant = Quant.of(scale, round(-128 - low / scale))
            quant = Quant.of(1 / 256, -128) if tensor.name == "y" else quant
            tensors[index] = replace(tensor, dtype=DType.INT8, quant=quant)
    for op in graph.ops:
        if op.code == "FULLY_CONNECTED":
            x_at, w_at, b_at = op.inputs
            peaks = np.abs(tensors[w_at].data).max(1 if per_channel else None, keepdims=True)
            tensors[w_at] = _stored(tensors[w_at], peaks / 127, DType.INT8)
            product = tensors[w_at].quant.scale * tensors[x_at].quant.scale
            tensors[b_at] = _stored(tensors[b_at], product, DType.INT32)
    tensors = [t if t.name == "x" else replace(t, name="") for t in tensors]
    return replace(model, graphs=(replace(graph, tensors=tuple(tensors)),))


def _stored(tensor, scales, dtype):
    data = np.rint(tensor.data / scales).astype(dtype.numpy)
    return replace(tensor, dtype=dtype, data=data, quant=Quant.of(scales))


def dequantized(model):
    """The float model behind a quantized one whose outputs' conversions are last."""

    def real(tensor):
        if not tensor.is_quantized:
            return tensor
        data, quant = tensor.data, tensor.quant
        if data is not None:
            shape = [-1 if axis == quant.dimension else 1 for axis in range(data.ndim)] or [-1]
            shape = shape if -1 in shape else [-1]
            data = (data - quant.zero_point.reshape(shape)) * quant.scale.reshape(shape)
            data = data.astype(np.float32).reshape(tensor.shape)
        return replace(tensor, dtype=F32, data=data, quant=None)

    def plain(op):
        options = {k: v for k, v in op.options.items() if k != "quantized_bias_type"}
        return replace(op, options=options, version=1)

    graphs = []
    for graph in model.graphs:
        before = {op.outputs[0]: op.inputs[0] for op in graph.ops if op.code == "QUANTIZE"}
        ops = tuple(plain(op) for op in graph.ops if op.code != "QUANTIZE")
        outputs = tuple(before.get(index, index) for index in graph.outputs)
        tensors = tuple(map(real, graph.tensors))
        graphs.append(replace(graph, tensors=tensors, ops=ops, outputs=outputs))
    return Model(tuple(graphs))


def keyword_spotter():
    """The float model's path, 500 clips as it takes them, and their labels."""
    folder = corpus("labelled")
    clips = (np.load(folder / "kws_clips.npy").astype(np.float32) - 83) * np.float32(0.5847029)
    labels = np.loadtxt(folder / "kws_labels.txt", np.int64)
    return folder / "kws_float.tflite", clips.reshape(-1, 1, 49, 10, 1), labels


def real_outputs(model, x, runtime="litert", **scenario):
    """The first output of a model with one input, both as real values."""
    graph = model.graphs[0]
    given, output = graph.tensors[graph.inputs[0]], graph.tensors[graph.outputs[0]]
    if given.is_quantized:
        x = np.rint(x / given.quant.scale + given.quant.zero_point).clip(*given.dtype.limits)
    fed = Scenario(inputs=x.astype(given.dtype.numpy), **scenario)
    workload = prepare(Target.of(model, "model"), fed, every_operand=False)
    y = joined(list(run_batches(workload, judging.runtime(runtime))))[graph.keys[graph.outputs[0]]]
    return (y - output.quant.zero_point) * output.quant.scale if output.is_quantized else y


def snr(clean, noisy):
    return 10 * np.log10(np.sum(clean**2) / np.sum((noisy - clean) ** 2))

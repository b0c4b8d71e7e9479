"""The miniature networks. test_library.py runs them, with every other recipe, on LiteRT."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from kernels_ref.executor import Executor
from tests.support import judging
from workbench.inputs.blocks import find_blocks
from workbench.inputs.scenario import LITERT_PATHS
from workbench.inputs.targets import load_target
from workbench.linting.run import lint

NETWORKS = {
    "Net_SpeechDepthwise_I8_000": "LOGISTIC DEPTHWISE_CONV_2D MUL",
    "Net_TextDetector_I8_000": "HARD_SWISH MEAN RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
    "Net_TextRecognizer_I8_000": "CONV_2D BATCH_MATMUL SOFTMAX RSQRT",
    "Net_Transformer_WeightOnly_000": "DEQUANTIZE GATHER RSQRT GELU BATCH_MATMUL",
    "Net_Decoder_Dynamic_000": "EMBEDDING_LOOKUP FULLY_CONNECTED",
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_keeps_its_structure_in_blocks_and_passes_lint(name):
    target = load_target(name)
    (graph,) = target.model.graphs
    blocks = find_blocks(graph, None, target.recipe)

    assert set(NETWORKS[name].split()) <= {op.code for op in graph.ops}
    assert len(blocks) >= 3
    constants = [i for i, t in enumerate(graph.tensors) if t.data is not None or i in graph.folded]
    assert sorted(index for block in blocks for index in block.parameters) == constants
    assert [finding.rule for finding in lint(target).findings if finding.severity != "note"] == []


@pytest.mark.parametrize("name", [name for name in NETWORKS if "_I8_" in name])
def test_the_scales_fit_the_values_that_litert_computes(name):
    for key, values in judging.tensors(name).items():
        assert np.unique(values).size >= 8, key
        assert np.mean(values == 127) < 0.02, key


@pytest.mark.parametrize("path", LITERT_PATHS)
def test_litert_in_float32_gives_the_speech_depthwise_its_exact_integer_sums(path):
    target = load_target("Net_SpeechDepthwise_I8_000")
    executor = Executor(target.model)
    (step,) = (step for step in executor.steps if step.op.code == "DEPTHWISE_CONV_2D")
    source, weights, bias = (executor.graph.tensors[index] for index in step.op.inputs)
    seen = judging.tensors(target)
    # Besides the network's own values, each channel's two worst inputs, in the first window.
    worst = np.zeros((2, *source.shape), np.int8)
    worst[0, :, :, :9], worst[1, :, :, :9] = (
        np.where(sign * weights.data > 0, 127, -128) for sign in (1, -1)
    )
    x = np.concatenate([seen[source.name], worst])
    centred = x.astype(np.int64) - source.quant.zero_point

    graph = GraphBuilder()
    inputs = [
        graph.input("x", DType.FLOAT32, source.shape),
        *(graph.constant(t.name, t.data.astype(np.float32)) for t in (weights, bias)),
    ]
    output = graph.tensor("sums", DType.FLOAT32, source.shape)
    graph.op("DEPTHWISE_CONV_2D", inputs, [output], **step.op.options)
    in_float = judging.tensors(graph.model([output]), path, {inputs[0]: np.float32(centred)})[
        "sums"
    ]

    padded = np.pad(centred, [(0, 0)] * 3 + [(4, 4), (0, 0)])
    taps = (padded[..., k : k + 50, :] * weights.data[0, 0, k] for k in range(9))
    in_integers = sum(taps) + bias.data
    assert (in_float == in_integers).all()

    # From the float32 sums, the output stage gives the very bits of LiteRT's integer kernel.
    (result,) = step.compute({step.needs[0]: seen[source.name][:, 0]}).values()
    result.sums, result.bias = in_float[:-2, 0], None
    assert (result.under("double") == seen["depthwise/conv"][:, 0]).all()

    (proof,) = (f for f in lint(target).findings if f.op_index == step.index)
    assert proof.rule == "accumulator-bound"
    assert "within float32's exact 2^24" in proof.message
    assert np.abs(in_integers).max() == proof.figures["bound"] <= 9 * 255 * 255

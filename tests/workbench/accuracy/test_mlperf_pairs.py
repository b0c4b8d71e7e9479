"""The error figures of two public model pairs, against a calculation made with LiteRT alone.

LiteRT's own schema classes cut the models up, and its reference kernels run them. The operators
of both files come in the same order, which serves as the pairing here.
"""

import copy
from functools import cache

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.support.needs import corpus
from workbench.commands.diff import diff
from workbench.inputs.scenario import Scenario

pytestmark = pytest.mark.slow

PAIRS = {
    "resnet": ("pretrainedResnet_quant", "pretrainedResnet", 32, 255),
    "vww": ("vww_96_int8", "vww_96_float", 96, 1),
}


class LiteRT:
    def __init__(self, path):
        self.model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        self.graph = self.model.subgraphs[0]
        self.ops = self.graph.operators

    def reads(self, op):
        tensors, buffers = self.graph.tensors, self.model.buffers
        return [int(i) for i in op.inputs if i >= 0 and buffers[tensors[i].buffer].data is None]

    def run(self, ops, inputs):
        """Every output of these operators, given the arrays that they read from elsewhere."""
        model, graph = copy.copy(self.model), copy.copy(self.graph)
        outputs = [int(op.outputs[0]) for op in ops]
        graph.operators, graph.inputs, graph.outputs = ops, list(inputs), outputs
        model.subgraphs, model.signatureDefs = [graph], None
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        interpreter = Interpreter(
            model_content=bytes(builder.Output()),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        )
        interpreter.allocate_tensors()
        results = []
        for sample in zip(*inputs.values(), strict=True):
            for index, values in zip(inputs, sample, strict=True):
                interpreter.set_tensor(index, values)
            interpreter.invoke()
            results.append([interpreter.get_tensor(index) for index in outputs])
        return {
            **inputs,
            **dict(zip(outputs, map(np.stack, zip(*results, strict=True)), strict=True)),
        }

    def grid(self, index):
        quantization = self.graph.tensors[index].quantization
        return quantization.scale[0], int(quantization.zeroPoint[0])

    def stored(self, index, real):
        scale, zero = self.grid(index)
        steps = np.float64(real / scale)
        return np.clip(np.trunc(steps + np.copysign(0.5, steps)) + zero, -128, 127).astype(np.int8)

    def real(self, index, stored):
        scale, zero = self.grid(index)
        return (stored.astype(np.float64) - zero) * float(scale)


@cache
def measured(name):
    *files, size, white = PAIRS[name]
    paths = [corpus(f"models/mlperf-tiny/{file}.tflite") for file in files]
    ours, theirs = map(LiteRT, paths)
    coarse = np.random.default_rng(0).uniform(0, white, (6, 1, 8, 8, 3))
    images = coarse.repeat(size // 8, 2).repeat(size // 8, 3).astype(np.float32)
    key = ours.graph.tensors[ours.graph.inputs[0]].name.decode()
    report = diff(
        paths[0],
        "litert-ref",
        Scenario(inputs={key: images}),
        float_model=paths[1],
        try_advice=False,
    )
    clean = theirs.run(theirs.ops, {int(theirs.graph.inputs[0]): images})
    return report, ours, theirs, images, clean


def snr(signal, noisy):
    return 10 * np.log10(np.sum(np.float64(signal) ** 2) / np.sum((noisy - signal) ** 2))


def rms(values):
    return np.sqrt(np.mean(np.square(np.float64(values))))


@pytest.mark.parametrize("name", PAIRS)
def test_every_operator_is_paired_with_the_one_in_its_place(name):
    report, ours, theirs, *_ = measured(name)

    assert report.passed
    assert report.accuracy.unpaired == []
    assert [(row.index, row.float_index) for row in report.accuracy.operands[1:]] == [
        (a.outputs[0], b.outputs[0]) for a, b in zip(ours.ops, theirs.ops, strict=True)
    ]


@pytest.mark.parametrize("name", PAIRS)
def test_accumulated_figures_and_top1_match_litert(name):
    report, ours, _, images, clean = measured(name)
    first = int(ours.graph.inputs[0])
    noisy = ours.run(ours.ops, {first: ours.stored(first, images)})

    apart = {row.index: row.accumulated for row in report.runs[0].produced}
    assert sum(difference.mismatches > 0 for difference in apart.values()) <= 2

    for row in report.accuracy.operands:
        real, result = clean[row.float_index], ours.real(row.index, noisy[row.index])
        steps = (result - real) / ours.grid(row.index)[0]
        if (difference := apart.get(row.index)) and difference.mismatches:
            # LiteRT breaks a tie of FULLY_CONNECTED the other way: the triangle inequality holds.
            bound = difference.max_steps * (difference.mismatches / difference.elements) ** 0.5
            assert row.accumulated.rms_steps == pytest.approx(rms(steps), abs=bound)
            continue
        assert row.accumulated.snr_db == pytest.approx(snr(real, result), abs=0.01)
        assert row.accumulated.rms_steps == pytest.approx(rms(steps), rel=1e-3)
        assert row.accumulated.max_steps == pytest.approx(np.abs(steps).max(), abs=0.01)
    agreement = np.mean(real.argmax(-1) == result.argmax(-1))
    assert report.accuracy.outputs[0].top1_agreement == agreement


def local_run(name, position):
    """The clean output, the quantized operator's, and the float one's on the rounded inputs."""
    _, ours, theirs, _, clean = measured(name)
    op, partner = ours.ops[position], theirs.ops[position]
    links = dict(zip(ours.reads(op), theirs.reads(partner), strict=True))
    stored = {a: ours.stored(a, clean[b]) for a, b in links.items()}
    rounded = {b: np.float32(ours.real(a, stored[a])) for a, b in links.items()}
    index, float_index = op.outputs[0], partner.outputs[0]
    result = ours.real(index, ours.run([op], stored)[index])
    return clean[float_index], result, theirs.run([partner], rounded)[float_index]


@pytest.mark.parametrize("name", PAIRS)
def test_local_figures_match_litert_on_one_operator_at_a_time(name):
    for row in measured(name)[0].accuracy.operands[1:]:
        real, result, from_rounded = local_run(name, row.op_index)

        if row.op == "FULLY_CONNECTED":  # LiteRT may break a tie the other way, by one step.
            steps = rms(result - real) / measured(name)[1].grid(row.index)[0]
            assert row.local.rms_steps == pytest.approx(steps, abs=real.size**-0.5)
        else:
            assert row.local.snr_db == pytest.approx(snr(real, result), abs=0.01)
        assert row.parts.input_rounding.rms == pytest.approx(rms(from_rounded - real), rel=5e-3)
        total = sum(part.mean_steps for part in vars(row.parts).values())
        assert total == pytest.approx(row.local.mean_steps, abs=1e-6)


def test_the_other_parts_match_litert_in_float_with_the_dequantized_weights():
    report, ours, theirs, _, clean = measured("resnet")
    theirs = copy.deepcopy(theirs)
    row, op, partner = report.accuracy.operands[2], ours.ops[1], theirs.ops[1]
    for a, b, dtype in zip(op.inputs[1:], partner.inputs[1:], (np.int8, np.int32), strict=True):
        tensor = ours.graph.tensors[a]
        scales = tensor.quantization.scale[:, None]
        stored = ours.model.buffers[tensor.buffer].data.view(dtype).reshape(len(scales), -1)
        buffer = theirs.model.buffers[theirs.graph.tensors[b].buffer]
        buffer.data = np.float32(stored * scales).ravel().view(np.uint8)
    x_at, float_x_at = op.inputs[0], int(partner.inputs[0])
    x = np.float32(ours.real(x_at, ours.stored(x_at, clean[float_x_at])))
    exact = theirs.run([partner], {float_x_at: x})[row.float_index]
    clamped = np.clip(exact, *ours.real(row.index, np.array([-128.5, 127.5])))
    _, result, from_rounded = local_run("resnet", 1)

    assert row.parts.weight_rounding.rms == pytest.approx(rms(exact - from_rounded), rel=1e-3)
    assert row.parts.clipping.rms == pytest.approx(rms(clamped - exact), rel=1e-3)
    assert row.parts.output_rounding.rms == pytest.approx(rms(result - clamped), rel=1e-3)


def test_the_largest_effects_match_litert_running_the_rest_of_the_float_model():
    report, _, theirs, _, clean = measured("resnet")
    end = theirs.graph.outputs[0]

    for culprit in report.accuracy.ranking[:3]:
        real, result, from_rounded = local_run("resnet", culprit.op_index)
        head, tail = theirs.ops[: culprit.op_index + 1], theirs.ops[culprit.op_index + 1 :]
        given = {int(op.outputs[0]): clean[op.outputs[0]] for op in head}
        disturbed = np.maximum(real + result - from_rounded, min(real.min(), result.min()))
        given[int(head[-1].outputs[0])] = np.float32(disturbed)
        read = {index for op in tail for index in theirs.reads(op)}
        after = theirs.run(tail, {i: x for i, x in given.items() if i in read})[end]
        assert culprit.effect_snr_db == pytest.approx(snr(clean[end], after), abs=0.05)

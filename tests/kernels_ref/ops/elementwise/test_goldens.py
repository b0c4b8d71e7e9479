"""The 16x8 goldens of TFLite Micro's SEANet integration tests are the oracle."""

import re

import numpy as np
import pytest

from flatbuf.tflite.reader import read_model
from kernels_ref.executor import Executor, always
from tests.support import judging
from tests.support.needs import corpus, corpus_files

FOLDERS = ("add", "sub", "leaky_relu", "quantize")
MODELS = [name for folder in FOLDERS for name in corpus_files(f"vectors/{folder}/*.tflite")]
# These were recorded when LEAKY_RELU's multipliers were worked out in float32. LiteRT 2.4.1 uses
# float64, which moves this many of their elements.
MOVED = {"leaky_relu3": 3, "leaky_relu18": 1, "leaky_relu19": 1}


def load(path):
    """The model, its inputs by tensor index, and its golden output."""
    model = read_model(path.read_bytes(), str(path))
    graph = model.graphs[0]

    def values(role, index):
        (file,) = path.parent.glob(f"{path.stem}_{role}_*.csv")
        tensor = graph.tensors[index]
        numbers = np.array(re.findall(r"-?\d+", file.read_text()), tensor.dtype.numpy)
        return numbers.reshape(1, *tensor.shape)

    inputs = {index: values(f"input{n}", index) for n, index in enumerate(graph.inputs)}
    return model, inputs, values("golden", graph.outputs[0])


def computed(model, inputs, rule):
    return Executor(model).run(inputs, 1, always(rule)).values[model.graphs[0].outputs[0]]


@pytest.mark.parametrize("name", MODELS)
def test_kernels_reproduce_the_golden(name):
    path = corpus(name)
    model, inputs, golden = load(path)

    assert np.unique(golden).size > 1
    assert (computed(model, inputs, "double_m32") == golden).all()
    assert (computed(model, inputs, "double") != golden).sum() == MOVED.get(path.stem, 0)


@pytest.mark.parametrize("stem", MOVED)
def test_litert_leaves_the_odd_goldens_exactly_as_the_baseline_does(stem):
    model, inputs, _ = load(corpus(f"vectors/leaky_relu/{stem}.tflite"))

    (row,) = judging.judge(model, "litert-ref", inputs)

    assert (row.verdict, "double_m32" in row.rules) == ("exact", False)

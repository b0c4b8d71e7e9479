"""The oracle is what TensorFlow's converter wrote into real models, and what LiteRT registers."""

from dataclasses import replace

import pytest

from flatbuf.model import Quant
from flatbuf.tflite.reader import read_model
from flatbuf.version_tables import VERSIONS
from flatbuf.versions import (
    by_code,
    first_release,
    stated_runtime,
    with_versions,
)
from tests.support.linting import X, layer, operator
from tests.support.needs import corpus


def reset(model):
    graphs = [replace(g, ops=tuple(replace(op, version=1) for op in g.ops)) for g in model.graphs]
    return replace(model, graphs=tuple(graphs), metadata=())


@pytest.mark.parametrize(
    "name", ["pretrainedResnet", "pretrainedResnet_quant", "kws_ref_model", "vww_96_int8"]
)
def test_versions_are_those_that_the_converter_wrote(name):
    model = read_model((corpus() / f"models/mlperf-tiny/{name}.tflite").read_bytes(), name)
    again = with_versions(reset(model))
    assert [op.version for op in again.graphs[0].ops] == [op.version for op in model.graphs[0].ops]


@pytest.mark.parametrize(
    ("model", "version", "runtime"),
    [
        (layer(), 4, "1.14.0"),
        (layer(keep_num_dims=True), 5, "2.0.0"),
        (layer(bias=None), 6, "2.1.0"),
        (layer(bias=None, types="int8 int4 int32 int8", weights=[[1, 2]]), 10, "2.13.0"),
        (layer("CONV_2D", types="int16 int8 int64 int16"), 4, "2.3.0"),
        (layer("DEPTHWISE_CONV_2D", types="int16 int8 int64 int16"), 5, "2.3.0"),
        (layer(version=12), 4, "1.14.0"),
        (operator("MUL", [X, X], Quant.of(0.25)), 3, "1.15.0"),
        (operator("MUL", [X, X], X), 2, "1.14.0"),
        (operator("ADD", [X, X], X, dtype="int16", pot_scale_int16=False), 3, "2.4.0"),
    ],
)
def test_both_are_set_to_what_is_needed(model, version, runtime):
    result = with_versions(model)
    assert result.graphs[0].ops[0].version == version
    assert stated_runtime(result) == runtime


def test_a_form_without_a_version_of_its_own_still_raises_the_runtime():
    result = with_versions(layer(w=Quant.of([0.25, 0.5])))
    assert result.graphs[0].ops[0].version == 4
    assert stated_runtime(result) == "2.10.0"


def test_a_version_from_the_future_and_other_metadata_are_kept():
    old = (("labels", b"x"), ("min_runtime_version", b"1.5.0\0"))
    result = with_versions(replace(layer(version=99), metadata=old))
    assert result.graphs[0].ops[0].version == 99
    assert dict(result.metadata).keys() == dict(old).keys()
    assert len(result.metadata) == 2


def test_every_version_has_a_release():
    rows = by_code(VERSIONS).items()
    assert [(c, v) for c, row in rows for v in row.values() if not first_release(c, v)] == []

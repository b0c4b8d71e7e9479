"""The expected blocks are worked out by hand from the graphs drawn here."""

import json
import re
from collections import Counter

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from flatbuf.model import Quant
from flatbuf.tflite.reader import read_model
from tests.support.needs import corpus
from workbench.inputs.blocks import Block, find_blocks
from workbench.reports.json_format import to_json

X, SHARED, PACKED, UNPACKED, A, B, C, D, OUT = range(9)


@pytest.fixture(scope="module")
def graph():
    """A skip connection, a constant that two blocks share, packed weights, an unscoped output."""
    g = GraphBuilder()
    g.input("x", "float32", [4])
    g.constant("shared", np.ones(4, np.float32))
    g.constant("packed", np.ones(4, np.int8), Quant.of(0.5))
    names = "unpacked", "net/stem/add", "net/body/one/mul;net/stem/x", "net/body/two/add"
    for name in (*names, "net/head/add", "Identity"):
        g.tensor(name, "float32", [4])
    g.op("DEQUANTIZE", [PACKED], [UNPACKED])
    g.op("ADD", [X, SHARED], [A])
    g.op("MUL", [A, UNPACKED], [B])
    g.op("ADD", [B, SHARED], [C])
    g.op("ADD", [C, A], [D])
    g.op("RELU", [D], [OUT])
    return g.model([OUT]).graphs[0]


def manifest(folder, *entries, top="schema = 1"):
    path = folder / "blocks.toml"
    path.write_text("\n[[blocks]]\n".join([top, *entries]))
    return path


def members(blocks):
    return {block.name: block.operators for block in blocks}


def test_prefixes_give_operators_boundaries_and_parameters(graph):
    assert find_blocks(graph, "prefix") == [
        Block("net/stem", [1], [X], [A], [SHARED], borrowed=[]),
        Block("net/body", [0, 2, 3], [A], [C], [PACKED, UNPACKED], borrowed=[SHARED]),
        Block("net/head", [4, 5], [A, C], [OUT], [], borrowed=[]),
    ]


def test_depth_counts_parts_of_the_name(graph):
    assert members(find_blocks(graph, "prefix:1")) == {"net": [0, 1, 2, 3, 4, 5]}
    assert list(members(find_blocks(graph, "prefix:9"))) == [
        *("net/stem", "net/body/one", "net/body/two", "net/head")
    ]


@pytest.mark.parametrize("grouping", ["prefix:0", "prefix:", "prefix:x", "prefix:-1"])
def test_a_bad_depth_is_refused(graph, grouping):
    with pytest.raises(InputError, match="DEPTH is a number from 1 up"):
        find_blocks(graph, grouping)


def test_names_without_prefixes_are_refused():
    g = GraphBuilder()
    g.op("RELU", [g.input("x", "float32", [1])], [g.tensor("y", "float32", [1])])
    with pytest.raises(InputError, match="Name the blocks in a manifest"):
        find_blocks(g.model([1]).graphs[0], "prefix")


def test_a_manifest_beside_the_recipe_is_used_unless_declined(graph, tmp_path):
    recipe = tmp_path / "test.recipe"
    assert find_blocks(graph, None, recipe) == []
    manifest(
        tmp_path,
        'name = "front"\nprefixes = ["net/stem/"]\noperators = ["2-3"]',
        top='schema = 1\nrest = "back"',
    )
    assert members(find_blocks(graph, None, recipe)) == {"front": [0, 1, 2, 3], "back": [4, 5]}
    assert find_blocks(graph, "none", recipe) == []


def test_saved_blocks_are_a_manifest_again(graph, tmp_path):
    blocks = find_blocks(graph, "prefix")
    path = tmp_path / "blocks.json"
    path.write_text(to_json({"schema": 1, "blocks": blocks}))
    assert find_blocks(graph, path) == blocks


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        (
            ['name = "a"\nprefixes = ["net/"]', 'name = "b"\noperators = ["4-5"]'],
            'operator 4 ADD -> "net/head/add" is in both "a" and "b"',
        ),
        (['name = "a"\nprefixes = ["net/"]'], 'no block holds 1 operator: operator 5 RELU -> "Id'),
        (['name = "a"\nprefixes = ["nett"]'], 'no operator\'s output begins with "nett"'),
        (['name = "a"\noperators = [6]'], "among the model's 6 operators"),
        (['name = "a"\noperators = ["3-1"]'], '"3-1" is not an index or a range'),
        (['name = "a"\noperators = [1]', 'name = "a"\noperators = [2]'], "a name of its own"),
        (['name = "a"'], '"a" is empty'),
        (['name = "a"\nprefix = ["net"]'], 'unknown field "prefix". Did you mean "prefixes"?'),
        (['name = "a"\nprefixes = "net"'], "blocks[0].prefixes: Expected `array`, got `str`"),
        (["operators = [1]"], "blocks[0]: Object missing required field `name`"),
        (["name = ?"], "line 3"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(graph, tmp_path, entries, complaint):
    with pytest.raises(InputError, match=rf"blocks\.toml: .*{re.escape(complaint)}"):
        find_blocks(graph, manifest(tmp_path, *entries))


def test_a_newer_or_missing_manifest_is_refused(graph, tmp_path):
    path = tmp_path / "blocks.json"
    with pytest.raises(InputError, match="cannot read the block manifest"):
        find_blocks(graph, path)
    path.write_text(json.dumps({"schema": 2}))
    with pytest.raises(InputError, match="has schema 2, and this release reads up to 1"):
        find_blocks(graph, path)


@pytest.mark.parametrize(
    "name",
    [
        "mlperf-tiny/pretrainedResnet_quant",
        "tflite-micro/person_detect",
        "ai-edge-quantizer/toy_model_with_kv_cache_multi_signature",
    ],
)
def test_every_operator_and_parameter_of_a_real_model_is_in_one_block(name):
    graph = read_model(corpus(f"models/{name}.tflite").read_bytes(), name).graphs[0]
    blocks = find_blocks(graph, "prefix")
    read = {i for op in graph.ops for i in op.inputs if i >= 0}
    constants = [i for i in read if graph.tensors[i].data is not None]
    assert len(blocks) > 1
    assert sorted(i for block in blocks for i in block.operators) == list(range(len(graph.ops)))
    assert Counter(i for block in blocks for i in block.parameters) == Counter(constants)


def test_a_manifests_name_may_be_in_capitals(graph, tmp_path):
    path = manifest(tmp_path, 'name = "all"\noperators = ["0-5"]').rename(tmp_path / "BLOCKS.TOML")
    assert members(find_blocks(graph, path)) == {"all": [0, 1, 2, 3, 4, 5]}

"""The oracle is Model Explorer's own pair of adapters, and its way of finding a node."""

import json
import subprocess
import sys

import pytest
from filelock import FileLock

from tests.support.needs import corpus, need
from tests.support.shipped import CACHE, shipped
from workbench import Scenario, diff
from workbench.reports import overlay

ADAPTER = "ai-edge-model-explorer-adapter==0.2.1"
CONVERT = """
import sys
import ai_edge_model_explorer_adapter as adapter
print(adapter.ConvertFlatbufferDirectlyToJson(adapter.VisualizeConfig(), sys.argv[1]), end="\\0")
print(adapter.ConvertFlatbufferToJson(adapter.VisualizeConfig(), sys.argv[1], True))
"""


def graphs_by_adapter(model):
    folder = CACHE / ADAPTER
    with FileLock(CACHE / "adapter.lock"):
        if not folder.is_dir():
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, ADAPTER]
            need(subprocess.run(pip, capture_output=True).returncode == 0, ADAPTER)
    printed = subprocess.check_output([sys.executable, "-c", CONVERT, model], cwd=folder, text=True)
    return [json.loads(text)[0]["subgraphs"] for text in printed.split("\0")]


def coloured(graph, data):
    """A key is an output's name or, failing that, a node's id."""
    by_key = {node["id"]: node for node in graph["nodes"]}
    for node in graph["nodes"]:
        facts = (fact for output in node.get("outputsMetadata", ()) for fact in output["attrs"])
        by_key |= {fact["value"]: node for fact in facts if fact["key"] == "tensor_name"}
    return [by_key[key]["label"] for key in data.get(graph["id"], {"results": ()})["results"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "signature", "graph"),
    [
        (lambda: corpus("models/mlperf-tiny/kws_ref_model.tflite"), None, 0),
        (lambda: corpus("models/ai-edge-quantizer/two_signatures.tflite"), "multiply", 1),
        (lambda: shipped("mediapipe/face_landmark"), None, 0),
    ],
    ids=["plain", "second signature", "a graph with a name of its own"],
)
def test_both_adapters_colour_the_right_nodes_of_the_right_graph(model, signature, graph):
    report = diff(model(), "ref", Scenario(samples=1, signature=signature))
    data = json.loads(overlay.render(report))
    operators = [row.op.lower() for row in report.runs[0].produced]
    for graphs in graphs_by_adapter(model()):
        expected = [operators if at == graph else [] for at in range(len(graphs))]
        assert [coloured(each, data) for each in graphs] == expected

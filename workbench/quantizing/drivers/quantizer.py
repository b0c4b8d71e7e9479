"""Serves requests to calibrate or quantize a model in a folder, a line of JSON each way."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

Rules = list[dict[str, Any]]
Ranges = dict[str, list[Any]]
"""By tensor name, the least and the greatest value, each nested to the tensor's rank."""


def main(folder: Path) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the tool prints is no answer.
    os.chdir(folder)
    for line in sys.stdin:
        request = json.loads(line)
        serve: Any = {"calibrate": calibrate, "quantize": quantize}[request.pop("do")]
        print(json.dumps(serve(**request)), file=answers, flush=True)


def calibrate(
    model: str,
    rules: Rules,
    samples: dict[str, dict[str, str]],
    sequence: bool,
    unreadable: list[str],
) -> Ranges:
    # The default is a moving average of each sample's extremes. It depends on the samples'
    # order, and clips the very data that it was given.
    calibrator = _tool("calibrator").Calibrator(
        Path(model).read_bytes(),
        num_threads=1,
        qsv_update_func=_tool("utils.qsv_utils").min_max_update,
    )
    _tool("utils.tfl_interpreter_utils").get_tensor_name_to_content_map = partial(
        _contents, set(unreadable)
    )
    recipe = _recipe(rules)
    for key, files in samples.items():
        # State is reset after each call.
        for run in [list(_samples(files))] if sequence else ([x] for x in _samples(files)):
            calibrator.calibrate({key: run}, recipe)
    return {
        name: [np.asarray(seen[end]).tolist() for end in ("min", "max")]
        for name, seen in calibrator.get_model_qsvs().items()
    }


def quantize(model: str, rules: Rules, ranges: Ranges) -> None:
    """It writes result.tflite."""
    seen = {
        name: {"min": np.array(low, np.float32), "max": np.array(high, np.float32)}
        for name, (low, high) in ranges.items()
    }
    content, recipe = bytearray(Path(model).read_bytes()), _recipe(rules).get_quantization_recipe()
    quantizer = _tool("quantizer").Quantizer(content, recipe)
    quiet = {"enable_progress_bar": False, "enable_progress_report": False}
    Path("result.tflite").write_bytes(quantizer.quantize(seen or None, **quiet).quantized_model)


def _tool(module: str) -> Any:
    """An environment from an earlier release has the package under its former name."""
    package = "litert_quantizer" if find_spec("litert_quantizer") else "ai_edge_quantizer"
    return import_module(f"{package}.{module}")


def _recipe(rules: Rules) -> Any:
    """The last rule that matches an operator's outputs, and that supports the operator, wins."""
    recipe = _tool("recipe_manager").RecipeManager()
    for rule in rules:
        _add_rule(recipe, **rule)
    return recipe


def _add_rule(
    recipe: Any,
    regex: str,
    weights: int | None,
    activations: int | None,
    in_float: bool,
    granularities: dict[str, str],
) -> None:
    if weights is None:
        recipe.add_quantization_config(regex, "*", algorithm_key="no_quantize")
        return
    for operators, name in granularities.items():
        granularity = _tool("qtyping").QuantGranularity[name]
        with suppress(ValueError):  # It refuses an operator that cannot take the scheme at all.
            if weights == 16:
                recipe.add_weight_only_config(
                    regex, operators, weights, granularity, "float_casting"
                )
            elif in_float:
                recipe.add_weight_only_config(regex, operators, weights, granularity)
            elif activations:
                recipe.add_static_config(regex, operators, activations, weights, granularity)
            else:
                recipe.add_dynamic_config(regex, operators, weights, granularity)


def _contents(unreadable: set[str], interpreter: Any, graph: int) -> dict[str, Any]:
    """In place of the tool's own, which skips an empty tensor and crashes on a handle."""
    return {
        name: np.zeros(1, np.float32)
        if name in unreadable or not tensor["shape"].all()
        else interpreter.get_tensor(tensor["index"], graph)
        for tensor in interpreter.get_tensor_details(graph)
        if (name := tensor["name"])
    }


def _samples(files: dict[str, str]) -> Iterator[dict[str, Any]]:
    arrays = {name: np.load(path, mmap_mode="r") for name, path in files.items()}
    for k in range(min(map(len, arrays.values()), default=1)):
        yield {name: np.asarray(array[k, ...]) for name, array in arrays.items()}


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Runs ai-edge-quantizer on the job in a folder: job.json, float.tflite and .npy samples.

It writes result.tflite there.
"""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

_NARROWEST_MEAN = 2.0**-13
"""As a share of its input's range. An int16 times the inverse of this still fits 31 bits."""


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    content = (folder / "float.tflite").read_bytes()
    recipe = _tool("recipe_manager").RecipeManager()
    for rule in job["rules"]:
        _add_rule(recipe, **rule)
    ranges = _calibrate(content, recipe, job, folder) if job["calibration"] else None
    quantizer = _tool("quantizer").Quantizer(bytearray(content), recipe.get_quantization_recipe())
    result = quantizer.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    (folder / "result.tflite").write_bytes(result.quantized_model)


def _tool(module: str) -> Any:
    return import_module(f"ai_edge_quantizer.{module}")


def _add_rule(
    recipe: Any, regex: str, weights: int | None, activations: int | None, in_float: bool
) -> None:
    """The last rule that matches an operator's outputs, and that supports the operator, wins."""
    if weights is None:
        recipe.add_quantization_config(regex, "*", algorithm_key="no_quantize")
    elif in_float:
        recipe.add_weight_only_config(regex, "*", weights)
    else:
        add = recipe.add_static_config if activations else recipe.add_dynamic_config
        bits = (activations, weights) if activations else (weights,)
        add(regex, "*", *bits)
        if weights == 8:  # LiteRT's BATCH_MATMUL does not read a scale for each channel.
            add(regex, "BATCH_MATMUL", *bits, _tool("qtyping").QuantGranularity.TENSORWISE)


def _calibrate(content: bytes, recipe: Any, job: dict[str, Any], folder: Path) -> Any:
    # The default is a moving average of each sample's extremes. It depends on the samples'
    # order, and clips the very data that it was given.
    calibrator = _tool("calibrator").Calibrator(
        content, num_threads=1, qsv_update_func=_tool("utils.qsv_utils").min_max_update
    )
    for key, files in job["calibration"].items():
        samples = _samples({name: folder / file for name, file in files.items()})
        # State is reset after each call.
        for run in [list(samples)] if job["sequence"] else ([sample] for sample in samples):
            calibrator.calibrate({key: run}, recipe)
    ranges = calibrator.get_model_qsvs()
    for mean, source in job["means"].items():
        if mean in ranges and source in ranges:
            _widen(ranges[mean], ranges[source])
    return ranges


def _widen(mean: dict[str, Any], source: dict[str, Any]) -> None:
    """The mean of centred values, which Keras's layer norm takes, is zero but for float noise.

    A range fitted to that noise makes the integer kernel's multiplier wrap.
    """
    least = (source["max"] - source["min"]) * _NARROWEST_MEAN
    if np.all(np.maximum(mean["max"], -mean["min"]) < least):
        mean["min"], mean["max"] = -least, least


def _samples(files: dict[str, Path]) -> Iterator[dict[str, Any]]:
    arrays = {name: np.load(path, mmap_mode="r") for name, path in files.items()}
    for k in range(min(map(len, arrays.values()), default=1)):
        yield {name: np.asarray(array[k, ...]) for name, array in arrays.items()}


if __name__ == "__main__":
    main(Path(sys.argv[1]))

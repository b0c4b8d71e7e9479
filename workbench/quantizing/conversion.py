"""Keras files and SavedModels, as float .tflite models."""

import os
from pathlib import Path

from flatbuf.tflite.reader import read_model
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target
from workbench.quantizing.driving import CONVERTER
from workbench.runtimes.logs import quoted
from workbench.support.errors import InputError

_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


def needs_converting(spelling: str) -> bool:
    path = _model_path(spelling)
    # os.path's checks answer False for a name that is too long or out of reach; pathlib's raise.
    is_saved = any(os.path.isfile(path / name) for name in _SAVED_MODEL_FILES)  # noqa: PTH113
    return is_saved or path.suffix in _KERAS_SUFFIXES


def converted(spelling: str, scenario: Scenario, timeout: float) -> Target:
    path = _model_path(spelling)
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: no such file, or it cannot be read.")
    shapes = {name: list(shape) for name, shape in scenario.shapes.items()}
    with CONVERTER.opened(spelling, timeout) as driver, CONVERTER.blamed():
        if refusal := driver.ask({"source": str(path.absolute()), "shapes": shapes}):
            raise InputError(
                f"{spelling}: {CONVERTER.title} cannot load it:{quoted(refusal)}\n"
                "If it loads in your own Python, give a SavedModel from model.export(FOLDER)."
            )
        content = driver.result()
    return Target(path.resolve().stem, spelling, read_model(content, spelling), content)


def _model_path(spelling: str) -> Path:
    path = Path(spelling)
    return path.parent if path.name in _SAVED_MODEL_FILES else path

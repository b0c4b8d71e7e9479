"""Converts the Keras file or SavedModel that a line of JSON names, in float.

It writes result.tflite in a folder and answers null, or answers why the model cannot be loaded.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


class Refused(Exception):
    pass


def main(folder: Path) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the tool prints is no answer.
    print(json.dumps(convert(json.loads(input()), folder)), file=answers, flush=True)


def convert(job: dict[str, Any], folder: Path) -> str | None:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", CUDA_VISIBLE_DEVICES="-1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    tf = import_module("tensorflow")
    source = Path(job["source"])
    try:
        saved = source if source.is_dir() else _exported(tf, source, job["shapes"], folder)
        converter = _loaded(tf.lite.TFLiteConverter.from_saved_model, str(saved))
    except Refused as refusal:
        return str(refusal)
    (folder / "result.tflite").write_bytes(converter.convert())
    return None


def _loaded(load: Any, path: str, **options: bool) -> Any:
    try:
        return load(path, **options)
    except Exception as error:  # Each format's loader has exceptions of its own.
        raise Refused(str(error).partition("\n\n")[0] or type(error).__name__) from error


def _exported(tf: Any, source: Path, shapes: dict[str, list[int]], folder: Path) -> Path:
    """With a batch of one, since a free batch size fills the graph with shape arithmetic."""
    keras = import_module("keras")
    # Safe mode refuses the Python code that a Lambda layer can carry.
    model = _loaded(keras.saving.load_model, str(source), compile=False, safe_mode=True)
    inputs = getattr(model, "inputs", None)
    if not inputs:
        raise Refused("It does not record its inputs. Export it as a SavedModel.")

    def specification(x: Any) -> Any:
        unnamed = shapes.get("") if len(inputs) == 1 else None
        shape = shapes.get(x.name) or unnamed or [x.shape[0] or 1, *x.shape[1:]]
        return tf.TensorSpec(shape, x.dtype, x.name)

    nested = inputs[0] if isinstance(model, keras.Sequential) else model.input
    signature = [keras.tree.map_structure(specification, nested)]
    model.export(str(folder / "saved"), input_signature=signature, verbose=False)
    return folder / "saved"


if __name__ == "__main__":
    main(Path(sys.argv[1]))

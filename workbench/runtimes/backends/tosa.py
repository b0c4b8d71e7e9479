"""`tosa`: Arm's reference model for TOSA, the specification that its NPUs follow."""

import subprocess
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from flatbuf.dtype import Array
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from workbench.runtimes.function import Function, Invoke

_REQUIRES = ("tosa-tools==2026.11.0", "tosa-converter-for-tflite==2026.2.0")
_TARGET = "specification_version=1.0 profiles=pro_int,pro_fp extensions=doubleround,int16,int4"
_PASSES = (f"--tosa-attach-target={_TARGET}", "--tosa-convert-integer-type-to-signless")


def _load(content: bytes) -> Invoke:
    model = read_model(content, "the model")
    graph = model.graphs[0]
    # The reference model takes fixed shapes only.
    fixed = replace(graph, tensors=tuple(replace(t, shape_signature=None) for t in graph.tensors))
    content = write_model(replace(model, graphs=(fixed, *model.graphs[1:]), signatures=()))
    with TemporaryDirectory(prefix="workbench.") as folder:
        Path(folder, "model.tflite").write_bytes(content)
        _run(folder, "tosa-converter-for-tflite", "model.tflite", "-o", "model.bc")
        _run(folder, "tosa-opt", "model.bc", *_PASSES, "-o", "model.mlir")
        _run(folder, "tosa-translate", "model.mlir", "--serialize", "-o", "model.tosa")
        serialized = Path(folder, "model.tosa").read_bytes()
    inputs = [f"TosaInput_{at}" for at in range(len(graph.inputs))]
    outputs = [f"TosaOutput_{at}" for at in range(len(graph.outputs))]
    command = ["tosa_reference_model", "--tosa_file", "model.tosa"]
    for side, names in (("ifm", inputs), ("ofm", outputs)):
        command += [f"--{side}_name", ",".join(names)]
        command += [f"--{side}_file", ",".join(f"{name}.npy" for name in names)]

    def invoke(arrays: Sequence[Array]) -> list[Array]:
        with TemporaryDirectory(prefix="workbench.") as folder:
            Path(folder, "model.tosa").write_bytes(serialized)
            for name, values in zip(inputs, arrays, strict=True):
                signless = values.view(np.int8) if values.dtype == np.uint8 else values
                np.save(Path(folder, f"{name}.npy"), signless)
            _run(folder, *command)
            results = [np.load(Path(folder, f"{name}.npy")) for name in outputs]
        # TOSA's integers have no sign, and the reference model saves some wider than they are.
        types = (graph.tensors[index].dtype.numpy for index in graph.outputs)
        return [values.astype(dtype) for values, dtype in zip(results, types, strict=True)]

    return invoke


def _run(folder: str, program: str, *arguments: str) -> None:
    # Those on the PATH are Python wrappers, which take longer to start than a sample does to run.
    native = Path(import_module("tosa_tools").__path__[0], "bin", program)
    command = [native if native.exists() else program, *arguments]
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if "dialect 'tfl' is unknown" in done.stderr:
        raise RuntimeError("the converter has no TOSA form for one of its operators")
    if done.returncode:
        raise RuntimeError(f"{done.stdout}\n{done.stderr}\n{program} failed")


BACKENDS = (Function("tosa", _load, _REQUIRES).backend(),)

"""`litert-compiled`: LiteRT's CompiledModel on the CPU, by each of its three kinds of kernels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Model, Signature
from flatbuf.tflite.buffers import pack
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from workbench.runtimes.black_box import raw_outputs, raw_size
from workbench.runtimes.engines import LITERT
from workbench.runtimes.function import Function, Invoke, Load

KERNELS = {
    "litert-compiled": "DELEGATE",
    "litert-compiled-builtin": "BUILTIN",
    "litert-compiled-ref": "REFERENCE",
}
"""Each runtime's member of `CpuKernelMode`."""


def _load(kernels: str, content: bytes) -> Invoke:
    from ai_edge_litert.compiled_model import CpuKernelMode, CpuOptions, Options

    cpu = CpuOptions(num_threads=1, kernel_mode=CpuKernelMode[kernels])
    return compile_with(Options(cpu_options=cpu), content)


def compile_with(options: Any, content: bytes) -> Invoke:
    from ai_edge_litert.compiled_model import CompiledModel

    content, model, signature = _with_signature(content)
    graph = model.graphs[0]
    compiled = CompiledModel.from_buffer(content, options=options)
    compiled.content = content  # It reads the weights where they lie.
    at = compiled.get_signature_index(signature.key) if model.signatures else 0
    names = compiled.get_signature_by_index(at)

    def by_tensor(buffers: list[Any], side: str) -> dict[int, Any]:
        indices = dict(getattr(signature, side))
        return {indices[name]: buffer for name, buffer in zip(names[side], buffers, strict=True)}

    inputs = by_tensor(given := compiled.create_input_buffers(at), "inputs")
    outputs = by_tensor(taken := compiled.create_output_buffers(at), "outputs")

    def invoke(arrays: Sequence[Array]) -> list[Array]:
        # As bytes, since the buffers' Python side knows only some types, and not int16.
        for index, values in zip(graph.inputs, arrays, strict=True):
            inputs[index].write(pack(values, graph.tensors[index].dtype).view(np.int8))
        compiled.run_by_index(at, given, taken)
        stored = (outputs[i].read(raw_size(graph, [i]), np.int8) for i in graph.outputs)
        return [x[0, ...] for x in raw_outputs(np.concatenate([*stored]).view(np.uint8), graph, 1)]

    return invoke


def _with_signature(content: bytes) -> tuple[bytes, Model, Signature]:
    """CompiledModel reaches tensors by name: a signature's, or without one, their own.

    The file stays as it is unless those names miss a tensor, as they do in a tapped copy.
    """
    model = read_model(content, "the model", Path())
    graph = model.graphs[0]

    def named(names: Sequence[str]) -> Signature:
        inputs, outputs = (
            tuple((names[i], i) for i in dict.fromkeys(side))
            for side in (graph.inputs, graph.outputs)
        )
        return Signature("serving_default", 0, inputs, outputs)

    for each in model.signatures or [named([tensor.name for tensor in graph.tensors])]:
        reached = ({*dict(each.inputs).values()}, {*dict(each.outputs).values()})
        if each.graph == 0 and reached == ({*graph.inputs}, {*graph.outputs}):
            return content, model, each
    model = replace(model, signatures=(named(graph.keys),))
    return write_model(model), model, model.signatures[0]


def function(name: str, load: Load) -> Function:
    return Function(name, load, distribution=LITERT.distribution, reads_side_files=True)


BACKENDS = tuple(
    function(name, partial(_load, kernels)).backend() for name, kernels in KERNELS.items()
)

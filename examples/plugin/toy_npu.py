"""A plugin for a made-up accelerator. It adds one of each: a rule, a kernel, a check, a runtime.

pip install examples/plugin    # or pass --plugin examples/plugin/toy_npu.py
workbench diff examples/plugin --runtime toy-npu
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench import plugins

# Its layers add a quarter of a step and then truncate.
plugins.add_rule(
    plugins.Rule(
        "toy_quarter",
        lambda acc, m: np.floor(acc * m.real + 0.25).astype(np.int64),
        "a quarter of a step is added, and the rest is dropped (the toy NPU)",
    )
)


@plugins.kernel("ToyShiftRight")
def shift_right(op: plugins.Operator) -> NDArray[Any]:
    (x,) = op.inputs
    if x is None or x.values is None or x.dtype != "int8":
        raise plugins.Unsupported("the toy NPU shifts int8 only")
    return x.values >> np.int8(op.custom_options[0])


@plugins.lint_rule("toy-depth", "FULLY_CONNECTED", remedy="Pad the rows to a multiple of 8.")
def depth(op: plugins.Operator) -> Iterator[str]:
    """The toy NPU reads rows eight values at a time."""
    if (weights := op.inputs[1]) and weights.shape[1] % 8:
        yield f"comes from rows of {weights.shape[1]} values"


@plugins.runtime("toy-npu")
def load(content: bytes) -> plugins.Invoke:
    """A real plugin hands the bytes to its vendor's library. This one simulates the chip."""
    from ai_edge_litert.schema_py_generated import ModelT

    model = ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]

    def stored(index: int, dtype: type) -> NDArray[Any]:
        tensor = graph.tensors[index]
        return np.asarray(model.buffers[tensor.buffer].data.view(dtype).reshape(tensor.shape))

    def fully_connected(op: Any, x: NDArray[Any]) -> NDArray[Any]:
        qx, qw, qy = (graph.tensors[i].quantization for i in (*op.inputs[:2], op.outputs[0]))
        acc = (x - qx.zeroPoint) @ stored(op.inputs[1], np.int8).T + stored(op.inputs[2], np.int32)
        steps = np.floor(acc * (float(qx.scale[0]) * qw.scale.astype(float) / qy.scale) + 0.25)
        return np.asarray(np.clip(steps + qy.zeroPoint, -128, 127), np.int8)

    def invoke(inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        values = dict(zip(graph.inputs, inputs, strict=True))
        for op in graph.operators:
            code, x = model.operatorCodes[op.opcodeIndex], values[op.inputs[0]]
            if code.customCode == b"ToyShiftRight":
                values[op.outputs[0]] = x // np.int8(2 ** op.customOptions[0])
            elif code.builtinCode == 9:
                values[op.outputs[0]] = fully_connected(op, x)
            else:
                raise ValueError("the toy NPU runs FULLY_CONNECTED and ToyShiftRight only")
        return [values[index] for index in graph.outputs]

    return invoke

"""Runs model.tflite on input.npz, and compares the result with expected.npz.

Needs only NumPy and the interpreter package that case.json names.
Exit code: 1 if the difference shows, 0 if it does not.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
SHOWN = 10


def run_lite(module: Any, case: Any, samples: Any) -> Any:
    """Tensors go by index: asking for their details fails on a name that is not UTF-8."""
    resolver = getattr(module.OpResolverType, case["resolver"])
    interpreter = module.Interpreter(
        str(HERE / "model.tflite"), num_threads=1, experimental_op_resolver_type=resolver
    )
    interpreter.allocate_tensors()
    interpreter.reset_all_variables()
    for sample in samples:
        for index, values in zip(case["input_indices"], sample):  # noqa: B905
            interpreter.set_tensor(index, values)
        interpreter.invoke()
        yield interpreter.get_tensor(case["output_index"])


def run_micro(module: Any, case: Any, samples: Any) -> Any:
    interpreter = module.Interpreter.from_file(str(HERE / "model.tflite"), arena_size=1 << 26)
    for sample in samples:
        for position, values in enumerate(sample):
            interpreter.set_input(values, position)
        interpreter.invoke()
        yield np.array(interpreter.get_output(case["position"]))


def run_compiled(module: Any, case: Any, samples: Any, like: Any) -> Any:
    settings = case["compiled"]
    if "kernel_mode" in settings:
        cpu = module.CpuOptions(1, module.CpuKernelMode[settings["kernel_mode"]])
        options = module.Options(cpu_options=cpu)
    else:
        gpu = module.GpuOptions(**settings)
        options = module.Options(module.HardwareAccelerator.GPU, gpu_options=gpu)
    model = module.CompiledModel.from_file(str(HERE / "model.tflite"), options=options)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    for sample in samples:
        for buffer, values in zip(inputs, sample):  # noqa: B905
            buffer.write(np.frombuffer(values.tobytes(), np.int8))  # Not every type is known there.
        model.run_by_index(0, inputs, outputs)
        stored = outputs[case["position"]].read(like.nbytes, np.int8)
        yield stored.view(like.dtype).reshape(like.shape)


def differing(left: Any, right: Any) -> Any:
    return (left != right) & ((left == left) | (right == right))  # NaN equals NaN here.


def main() -> int:
    case = json.loads((HERE / "case.json").read_text(encoding="utf-8"))
    stored = np.load(HERE / "input.npz")
    expected = np.load(HERE / "expected.npz")[case["output"]]
    observed = np.load(HERE / "observed.npz")[case["output"]]
    samples = [[stored[name][k, ...] for name in case["inputs"]] for k in range(len(expected))]
    module = importlib.import_module(case["module"])
    if "compiled" in case:
        got = np.stack(list(run_compiled(module, case, samples, observed[0, ...])))
    else:
        got = np.stack(list((run_lite if case["resolver"] else run_micro)(module, case, samples)))
    if got.shape != expected.shape:
        print(f"The output's shape is {got.shape[1:]}, but should be {expected.shape[1:]}.")
        return 1
    differs = differing(got, expected)
    if (HERE / "allowed.npz").exists():  # Float sums may be taken in any order.
        with np.errstate(invalid="ignore"):
            differs &= ~(abs(got - expected) <= np.load(HERE / "allowed.npz")[case["output"]])
    wrong = np.argwhere(differs)
    print(f"{len(wrong)} of {got.size} elements differ from the expected output.")
    for sample, *index in wrong[:SHOWN].tolist():
        at = (sample, *index)
        print(f"  sample {sample} at {index}: expected {expected[at]}, got {got[at]}")
    same = got.shape == observed.shape and not differing(got, observed).any()
    print(f"This output {'equals' if same else 'is not'} the one that was observed.")
    return 1 if len(wrong) else 0


if __name__ == "__main__":
    sys.exit(main())

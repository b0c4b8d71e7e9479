"""How many planted faults of kernels and of apps get their right name, and how many a wrong one.

    python -m benchmarks.causes [--seed S] [--only kernels|apps] [TARGET]...

LiteRT computes every faulty result, from a spoilt operator or spoilt inputs, so the reference
kernels never plant what they are to find. It exits 1 below 90% named, or on any wrong name.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import Array
from flatbuf.edit import sliced
from flatbuf.model import Graph, Model, Tensor
from flatbuf.roles import LAYERS, bias_of
from kernels_ref.step import Values
from workbench import Scenario, diff
from workbench.inputs.targets import Target, load_target
from workbench.inputs.workload import prepare
from workbench.judging.comparison import compare
from workbench.runtimes.base import Runtime
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.failures import ModelFailure
from workbench.runtimes.replay import Replay
from workbench.support.text import table
from workbench.synthetic.case import Case

NETWORKS = ("Net_SpeechDepthwise_I8_000", "Net_TextDetector_I8_000", "Net_TextRecognizer_I8_000")
RESULTS = ("named", "not named", "wrong name", "harmless")
UNKNOWN = "(none of these)"
"""Stands for the right name of a fault that has none."""
_OPERATORS_PER_FAULT = 3
_SAMPLES = 6
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")

Trial = tuple[str, str, str]
"""The planted fault's right name, one of `RESULTS`, and where it was and what was said."""


def run(runtime: Runtime, case: Case) -> Values:
    workload = case.workload()
    with runtime.open(workload.job) as session:
        traces = [session.run(inputs, samples).values for inputs, samples in workload.batches()]
    return {**case.inputs, **{i: np.concatenate([t[i] for t in traces]) for i in traces[0]}}


def with_graph(model: Model, **changes: Any) -> Model:
    return replace(model, graphs=(replace(model.graphs[0], **changes), *model.graphs[1:]))


def with_tensor(model: Model, index: int, **changes: Any) -> Model:
    tensors = list(model.graphs[0].tensors)
    tensors[index] = replace(tensors[index], **changes)
    return with_graph(model, tensors=tuple(tensors))


def with_options(model: Model, **options: Any) -> Model:
    *before, op = model.graphs[0].ops
    return with_graph(model, ops=(*before, replace(op, options={**op.options, **options})))


@dataclass
class Operator:
    """One operator of a network, on the inputs that it has there."""

    runtime: Runtime
    model: Model
    inputs: Values
    rng: Generator

    def __post_init__(self) -> None:
        self.graph = self.model.graphs[0]
        self.op = self.graph.ops[-1]
        self.x, self.y = self.graph.inputs[0], self.op.outputs[0]

    def gives(self, model: Model | None = None, x: Array | None = None) -> Array:
        inputs = self.inputs if x is None else {**self.inputs, self.x: np.ascontiguousarray(x)}
        return run(self.runtime, Case(model or self.model, inputs))[self.y]

    def requantized(self, index: int, **changes: Any) -> Array:
        quant = self.graph.tensors[index].quant
        assert quant
        return self.gives(with_tensor(self.model, index, quant=replace(quant, **changes)))


def zero_of(tensor: Tensor) -> int:
    return int(tensor.quant.zero_point[0]) if tensor.is_quantized and tensor.quant else 0


def wrong_zero_point(o: Operator) -> Array | None:
    tensor = o.graph.tensors[index := (o.x, o.y)[o.rng.integers(2)]]
    zero = zero_of(tensor) + int(o.rng.choice([1, 1, 2, 7, 23])) * (-1) ** (zero_of(tensor) > 0)
    applies = tensor.is_quantized and o.op.code in (*LAYERS, "ADD", "MUL") and zero
    return o.requantized(index, zero_point=np.array([zero])) if applies else None


def dropped_zero_point(o: Operator) -> Array | None:
    index = (o.x, o.y)[o.rng.integers(2)]
    applies = zero_of(o.graph.tensors[index]) and o.op.code in (*LAYERS, "ADD", "MUL")
    return o.requantized(index, zero_point=np.array([0])) if applies else None


def dropped_bias(o: Operator) -> Array | None:
    if (index := bias_of(o.op)) is None or (data := o.graph.tensors[index].data) is None:
        return None
    return o.gives(with_tensor(o.model, index, data=np.zeros_like(data)))


def first_scale(o: Operator) -> Array | None:
    quant = o.graph.tensors[o.op.inputs[1]].quant if o.op.code in _CONVOLUTIONS else None
    if not quant or quant.scale.size < 2:
        return None
    return o.requantized(o.op.inputs[1], scale=np.full_like(quant.scale, quant.scale[0]))


def missing_clamp(o: Operator) -> Array | None:
    if o.op.options.get("fused_activation_function", "NONE") == "NONE":
        return None
    return o.gives(with_options(o.model, fused_activation_function="NONE"))


def ignored_stride(o: Operator) -> Array | None:
    _, height, width, _ = (*o.graph.tensors[o.y].shape, 1, 1, 1)[:4]
    if o.op.code not in (*_CONVOLUTIONS, "MAX_POOL_2D") or o.op.options["stride_w"] == 1:
        return None
    return o.gives(with_options(o.model, stride_w=1, stride_h=1))[:, :, :height, :width]


def _is_padded(o: Operator) -> bool:
    if o.op.code not in _CONVOLUTIONS or o.op.options["padding"] != "SAME":
        return False
    return o.op.options["stride_w"] == 1 and min(o.graph.tensors[o.op.inputs[1]].shape[1:3]) > 1


def ignored_dilation(o: Operator) -> Array | None:
    """These networks have no dilation, so the model that is judged is given one."""
    if not _is_padded(o):
        return None
    plain = o.gives()
    o.model = with_options(o.model, dilation_h_factor=2, dilation_w_factor=2)
    return plain


def ignored_padding(o: Operator) -> Array | None:
    if not _is_padded(o):
        return None
    after = [(0, taps - 1) for taps in o.graph.tensors[o.op.inputs[1]].shape[1:3]]
    zero = zero_of(o.graph.tensors[o.x])
    x = np.pad(o.inputs[o.x], [(0, 0), (0, 0), *after, (0, 0)], constant_values=zero)
    model = with_tensor(o.model, o.x, shape=x.shape[1:], shape_signature=None)
    return o.gives(with_options(model, padding="VALID"), x)


def misaligned_input(o: Operator) -> Array:
    return o.gives(x=np.roll(o.inputs[o.x], o.rng.choice([-4, -2, -1, 1, 2, 3])))


def stuck_output(o: Operator) -> Array:
    return np.full_like(o.gives(), zero_of(o.graph.tensors[o.y]))


def float16(o: Operator) -> Array | None:
    x = o.inputs[o.x]
    if not (x.dtype == np.float32 and o.graph.tensors[o.y].dtype.is_float):
        return None
    y = o.gives(x=x.astype(np.float16).astype(x.dtype) if o.rng.integers(2) else x)
    return y.astype(np.float16).astype(y.dtype)


def planar_output(o: Operator) -> Array | None:
    y = o.gives()
    return np.moveaxis(y, -1, 2).reshape(y.shape) if y.ndim == 5 else None


def shuffled_weights(o: Operator) -> Array | None:
    if o.op.code not in LAYERS or (data := o.graph.tensors[o.op.inputs[1]].data) is None:
        return None
    shuffled = o.rng.permutation(data.ravel()).reshape(data.shape)
    return o.gives(with_tensor(o.model, o.op.inputs[1], data=shuffled))


def overwritten_input(o: Operator) -> Array:
    x = o.inputs[o.x].reshape(_SAMPLES, -1).copy()
    start = int(o.rng.integers(2) * o.rng.integers(x.shape[1]))
    x[:, start : start + 32] = x.max()
    return o.gives(x=x.reshape(o.inputs[o.x].shape))


def stray_steps(o: Operator) -> Array:
    y = o.gives()
    return np.where(o.rng.random(y.shape) < 0.01, np.roll(y, 1), y)


KERNEL_FAULTS: list[tuple[str, Callable[[Operator], Array | None]]] = [
    ("wrong-zero-point", wrong_zero_point),
    ("dropped-zero-point", dropped_zero_point),
    ("dropped-bias", dropped_bias),
    ("per-tensor-scale", first_scale),
    ("missing-clamp", missing_clamp),
    ("ignored-stride", ignored_stride),
    ("ignored-dilation", ignored_dilation),
    ("ignored-padding", ignored_padding),
    ("misaligned-input", misaligned_input),
    ("stuck-output", stuck_output),
    ("float16", float16),
    ("transposed-layout", planar_output),
    *((UNKNOWN, plant) for plant in (shuffled_weights, overwritten_input, stray_steps)),
]


def kernel_trials(runtime: Runtime, case: Case, rng: Generator) -> Iterator[Trial]:
    values, graph = run(runtime, case), case.graph
    computing = [
        at
        for at, op in enumerate(graph.ops)
        if op.outputs[0] in values
        and op.inputs
        and not any(graph.tensors[i].is_variable for i in op.inputs)
    ]
    for cause, plant in KERNEL_FAULTS:
        planted = 0
        for at in rng.permutation(computing).tolist():
            model, indices = sliced(case.model, 0, [at])
            inputs = {own: values[i] for i, own in indices.items() if own in model.graphs[0].inputs}
            try:
                y = plant(operator := Operator(runtime, model, inputs, rng))
            except ModelFailure:
                continue
            if y is None:
                continue
            workload = Case(operator.model, inputs).workload()
            (judged,) = compare(workload, [Replay("device", {operator.y: y})]).runs
            row = next(row for row in judged.produced if row.index == operator.y)
            # Whatever made it so, an output with one value is rightly called stuck.
            named = None if row.cause == "stuck-output" != cause and np.ptp(y) == 0 else row.cause
            said = f"{plant.__name__} in operator {at} {operator.op.code}: {row.reason}"
            yield cause, _result(cause, [named] if named else [], row.passed), said
            if (planted := planted + 1) == _OPERATORS_PER_FAULT:
                break


def _result(right: str, names: list[str], is_harmless: bool) -> str:
    if names:
        return "named" if ", ".join(names) == right else "wrong name"
    return "harmless" if is_harmless else "not named"


def mistaken_inputs(tensor: Tensor, x: Array) -> Iterator[tuple[str, Array]]:
    def stored(values: Array) -> Array:
        limits = tensor.dtype.limits if tensor.is_quantized else (-np.inf, np.inf)
        return np.asarray(np.clip(values, *limits).astype(x.dtype))

    zero, wide = zero_of(tensor), x.astype(np.float32)
    if x.dtype == np.int8:
        yield "signedness", (wide + 128).astype(np.uint8).view(np.int8)
    if zero:
        yield "zero-point", stored(wide + zero)
    yield "input-scale", stored((wide - zero) * 2 + zero)
    if x.ndim == 5 and min(x.shape[2:4]) > 1:
        yield "orientation", x[:, :, ::-1]
        yield "layout", x.swapaxes(2, 3).reshape(x.shape)
        rows = x.reshape(len(x), x.shape[2], -1)
        padded = np.pad(rows, [(0, 0), (0, 0), (0, -rows[0, 0].nbytes % 64 // x.itemsize)])
        yield "row-padding", padded.reshape(len(x), -1)[:, : x[0].size].reshape(x.shape)
    if x.ndim == 5 and x.shape[-1] == 3:
        yield "channel-order", x[..., ::-1]
        yield "layout", np.moveaxis(x, -1, 2).reshape(x.shape)


def app_trials(runtime: Runtime, case: Case, rng: Generator) -> Iterator[Trial]:
    graph, first = case.graph, case.graph.inputs[0]
    sound, meant = run(runtime, case), case.inputs[first]
    for kind, x in mistaken_inputs(graph.tensors[first], meant):
        if not np.array_equal(x, meant):
            values = run(runtime, Case(case.model, {**case.inputs, first: x.copy()}))
            yield _app_trial(kind, case, values, graph.outputs)
            yield _app_trial(kind, case, values, (*graph.inputs, *graph.outputs))
            if kind in ("signedness", "input-scale") and x.ndim == 5 and x.shape[-1] == 3:
                both = run(runtime, Case(case.model, {**case.inputs, first: x[..., ::-1].copy()}))
                yield _app_trial(f"{kind}, channel-order", case, both, graph.outputs)
    late = {i: np.concatenate([0 * sound[i][:1], sound[i][:-1]]) for i in graph.outputs}
    yield _app_trial("stale-output", case, late, graph.outputs)
    if any(tensor.is_variable for tensor in graph.tensors):
        kept = run(runtime, replace(case, sequence=True))
        yield _app_trial("stale-state", case, kept, graph.outputs)
    # A sound app, on a sound runtime and on three broken ones.
    yield _app_trial(UNKNOWN, case, sound, graph.outputs)
    for index in rng.permutation(_weights(graph))[:3].tolist():
        data = graph.tensors[index].data
        assert data is not None
        broken = with_tensor(
            case.model, index, data=rng.permutation(data.ravel()).reshape(data.shape)
        )
        yield _app_trial(UNKNOWN, case, run(runtime, replace(case, model=broken)), graph.outputs)


def _weights(graph: Graph) -> list[int]:
    return [
        op.inputs[1] for op in graph.ops if op.code in LAYERS and op.inputs[1] in graph.constants
    ]


def _app_trial(kind: str, case: Case, values: Values, shown: tuple[int, ...]) -> Trial:
    keys = case.graph.keys
    with TemporaryDirectory() as folder:
        arrays: dict[str, Any] = {str(index): values[index] for index in shown}
        np.savez(dump := Path(folder, "dump.npz"), **arrays)
        meant = Scenario(inputs={keys[index]: x for index, x in case.inputs.items()})
        report = diff(Target.of(case.model, "network"), f"dump:{dump}", meant)
    faults = [fault for _, fault in report.app_faults]
    held = "with inputs" if case.graph.inputs[0] in shown else "outputs only"
    said = f"{held}: {' '.join([fault.message for fault in faults] or report.warnings)}"
    return kind, _result(kind, [fault.kind for fault in faults], report.passed), said


def measure(targets: list[str], seed: int, only: str | None) -> dict[tuple[str, str], Counter[str]]:
    counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    with open_runtime("litert") as runtime:
        for target in targets:
            scenario = Scenario(samples=_SAMPLES, seed=seed, draw="varied")
            workload = prepare(load_target(target), scenario)
            case = Case(workload.job.model, workload.samples.read(0, _SAMPLES))
            for side, trials in (("kernels", kernel_trials), ("apps", app_trials)):
                rng = np.random.default_rng(seed)
                for name, result, said in (
                    trials(runtime, case, rng) if only in (None, side) else ()
                ):
                    counts[side, name][result] += 1
                    if result == "wrong name" or (result == "not named" and name != UNKNOWN):
                        print(f"{result}: {name} in {workload.target.name}, {said}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(NETWORKS), metavar="TARGET")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("kernels", "apps"))
    arguments = parser.parse_args()
    counts = measure(arguments.targets, arguments.seed, arguments.only)
    rows = [[*key, *(str(counts[key][result]) for result in RESULTS)] for key in sorted(counts)]
    print(*table(["in", "planted", *(f">{result}" for result in RESULTS)], rows), sep="\n")
    total = sum((tally for (_, name), tally in counts.items() if name != UNKNOWN), Counter[str]())
    harmful, wrong = (
        total.total() - total["harmless"],
        sum(t["wrong name"] for t in counts.values()),
    )
    print(f"{total['named']} of {harmful} named, and {wrong} wrong names")
    return int(wrong > 0 or total["named"] < 0.9 * harmful)


if __name__ == "__main__":
    sys.exit(main())

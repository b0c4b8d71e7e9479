"""Whether `diff` catches planted faults, and passes healthy engines.

    python -m benchmarks.planted_faults [--cases N] [--faults N] [--seed S] [TARGET]...

The models are N fuzz cases of every generator and the shipped networks, or else the TARGETs. One
operator of each is made faulty, in several ways. Every run is judged twice: with all its tensors,
and with its outputs only. It exits 1 on a false alarm, or on a miss that is larger than rounding.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import Array, DType
from flatbuf.model import Op, Quant, Tensor
from flatbuf.roles import LAYERS, bias_of
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.ops.custom.detection import written
from kernels_ref.step import Step, Values
from workbench.inputs.library import SHIPPED
from workbench.inputs.scenario import LITERT_PATHS, Scenario
from workbench.inputs.workload import Workload, prepare
from workbench.judging.comparison import compare
from workbench.reports.report import Run, Verdict
from workbench.runtimes.base import Runtime
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.reference import executor_for
from workbench.runtimes.replay import Replay
from workbench.support.errors import RuntimeFailure
from workbench.support.text import table
from workbench.synthetic.case import Case, draw_case, generators

STRANGERS = ("ref:single_even_20bit", "ref:double_even_even")
"""Correct engines that no pass through a span imitates."""
FLOAT_ROUNDING = 1e-4
"""Of a sample's peak. For integers, rounding is one step."""
DUMPS = ("full", "outputs")
FAULTY = ("unexplained", "unchecked", "missed, within rounding", "missed", "no effect")
HEALTHY = ("passed", "unchecked", "false alarm")


@dataclass(frozen=True)
class Site:
    """The operator that goes wrong, with its inputs and its right output."""

    step: Step
    inputs: Values
    y: Array
    rng: Generator

    @property
    def unit(self) -> float:
        """A step, or a thousandth of a float's peak."""
        if self.y.dtype.kind != "f":
            return 1
        return float(np.abs(self.y[np.isfinite(self.y)]).max(initial=0)) / 1000

    @property
    def zero(self) -> int:
        return self.step.call.output.zero

    def changed(self, where: Any, change: Callable[[Array], Array | float]) -> Array:
        y = self.y.astype(np.float64)
        y[where] = change(y[where])
        return y

    def anywhere(self) -> tuple[int, ...]:
        return tuple(int(self.rng.integers(size)) for size in self.y.shape)

    def rerun(self, step: Step | None = None, change: Callable[[Array], Array] = np.copy) -> Array:
        first = self.step.needs[0]
        inputs = {**self.inputs, first: change(self.inputs[first])}
        return (step or self.step).evaluate(inputs, len(self.y))[self.step.op.outputs[0]].baseline

    def with_constant(self, index: int | None, change: Callable[[Array], Array]) -> Array | None:
        if index is None or (constant := self.step.constants.get(index)) is None:
            return None
        data = change(constant.values).astype(constant.values.dtype)
        return self.rerun(self.step.altered({index: replace(constant.tensor, data=data)}))


def _wrong_weight(site: Site) -> Array | None:
    def changed(weights: Array) -> Array:
        weights = weights.copy()
        weights.flat[site.rng.integers(weights.size)] = weights.flat[np.abs(weights).argmax()]
        return weights

    op = site.step.op
    index = op.inputs[LAYERS[op.code].weights] if op.code in LAYERS else None
    return site.with_constant(index, changed)


def _wrong_zero_point(site: Site) -> Array | None:
    index = site.step.needs[0]
    tensor = site.step.graph.tensors[index]
    if not (tensor.is_quantized and tensor.quant):
        return None
    quant = replace(tensor.quant, zero_point=tensor.quant.zero_point + 1)
    return site.rerun(site.step.altered({index: replace(tensor, quant=quant)}))


def _skipped_row(x: Array) -> Array:
    x = x.copy()
    axis = next((axis for axis in range(1, x.ndim) if x.shape[axis] > 1), 0)
    np.moveaxis(x, axis, 0)[-1] = 0
    return x


def _lost_activation(site: Site) -> Array | None:
    if site.step.call.activation == "NONE":
        return None
    return site.rerun(site.step.altered({}, fused_activation_function="NONE"))


FAULTS: dict[str, Callable[[Site], Array | None]] = {
    "one element, 1 step": lambda s: s.changed(s.anywhere(), lambda y: y + s.unit),
    "one element, 4 steps": lambda s: s.changed(s.anywhere(), lambda y: y - 4 * s.unit),
    "offset of 2 steps": lambda s: s.changed(..., lambda y: y + 2 * s.unit),
    "gain of 1%": lambda s: s.changed(..., lambda y: (y - s.zero) * 0.99 + s.zero),
    "dead channel": lambda s: s.changed((..., s.anywhere()[-1]), lambda y: s.zero),
    "stuck": lambda s: s.changed(..., lambda y: s.zero),
    "channels rotated": lambda s: np.roll(s.y, 1, -1),
    "an earlier sample's": lambda s: np.roll(s.y, 1, 0),
    "NaN": lambda s: s.changed(s.anywhere(), lambda y: np.nan) if s.y.dtype.kind == "f" else None,
    "input misaligned": lambda s: s.rerun(change=lambda x: np.roll(x, 1)),
    "input row skipped": lambda s: s.rerun(change=_skipped_row),
    "input zero point": _wrong_zero_point,
    "one wrong weight": _wrong_weight,
    "bias dropped": lambda s: s.with_constant(bias_of(s.step.op), np.zeros_like),
    "activation lost": _lost_activation,
}


def planted(work: Workload, fault: str | None, at: int, rng: Generator) -> Values | None:
    """Every tensor of a run whose step number `at` has the fault; None if it cannot have it."""
    executor, batches = executor_for(work.job), []
    for inputs, samples in work.batches():
        trace = executor.begin(inputs, samples)
        for number, step in enumerate(executor.steps):
            executor.advance(step, trace, samples)
            if fault and number == at:
                index = step.op.outputs[0]
                if (
                    y := _faulty(fault, Site(step, trace.values, trace.values[index], rng))
                ) is None:
                    return None
                trace.values[index] = y
        if trace.missing:
            return None
        batches.append(trace.values)
    kept = [i for i in batches[0] if i in work.job.wanted or i in work.job.variables]
    joined = {i: np.concatenate([batch[i] for batch in batches]) for i in kept}
    return written(work.job.graph, joined)


def _faulty(fault: str, site: Site) -> Array | None:
    y, dtype = FAULTS[fault](site), site.step.call.output.dtype
    if y is None or y.shape != site.y.shape:
        return None
    if dtype.is_integer and y.dtype.kind == "f":
        y = np.clip(np.rint(y), *np.clip(dtype.limits, -(2.0**62), 2.0**62))
    return np.asarray(y).astype(site.y.dtype)


def is_beyond_rounding(right: Array, wrong: Array) -> bool:
    right, wrong, kind = (
        *(x.reshape(len(x), -1).astype(float) for x in (right, wrong)),
        right.dtype.kind,
    )
    gaps = np.where((right == wrong) | (np.isnan(right) & np.isnan(wrong)), 0, abs(right - wrong))
    peaks = np.abs(np.nan_to_num(right, posinf=0, neginf=0)).max(axis=1, keepdims=True, initial=0)
    return not (gaps <= {"f": FLOAT_ROUNDING * peaks, "b": 0}.get(kind, 1)).all()


def judged(work: Workload, values: Values, dump: str) -> Run:
    shown = {i: x for i, x in values.items() if dump == "full" or i in work.job.graph.outputs}
    return compare(work, [Replay(dump, shown)]).runs[0]


def outcome_of_fault(work: Workload, right: Values, wrong: Values, dump: str) -> str:
    shown = list(wrong) if dump == "full" else work.job.graph.outputs
    if all(right[i].tobytes() == wrong[i].tobytes() for i in shown):
        return "no effect"
    run = judged(work, wrong, dump)
    if not run.passed:
        return "unchecked" if run.verdict is Verdict.UNCHECKED else "unexplained"
    # In a full dump, later operators may enlarge what was planted.
    first = [i for i in shown if right[i].tobytes() != wrong[i].tobytes()]
    first.sort(key=lambda i: work.job.graph.producers.get(i, len(work.job.graph.ops)))
    is_large = (
        is_beyond_rounding(right[i], wrong[i]) for i in first[: 1 if dump == "full" else None]
    )
    return "missed" if any(is_large) else "missed, within rounding"


def healthy_runs(work: Workload, runtimes: Sequence[Runtime]) -> Iterator[tuple[str, Values]]:
    for runtime in runtimes:
        try:
            with runtime.open(work.job) as session:
                batches = [session.run(*batch).values for batch in work.batches()]
        except RuntimeFailure:
            continue
        yield runtime.name, {i: np.concatenate([b[i] for b in batches]) for i in batches[0]}


def with_hidden_outputs(case: Case) -> Case:
    """Each output is flattened by one more operator, so that its own can go unshown."""
    graph = case.graph
    if graph.ops[-1].code == "CUSTOM":
        return case  # A detector's outputs are only valid together.
    tensors, ops = list(graph.tensors), list(graph.ops)
    flat = Tensor("flat", DType.INT32, (1,), data=np.array([-1], np.int32))
    tensors.append(flat)
    for index in graph.outputs:
        y = graph.tensors[index]
        quant: Quant | None = y.quant if y.quant and y.quant.scale.size == 1 else None
        tensors.append(Tensor(f"{y.name}/flat", y.dtype, (), quant=quant))
        ops.append(Op("RESHAPE", (index, len(graph.tensors)), (len(tensors) - 1,)))
    outputs = tuple(range(len(graph.tensors) + 1, len(tensors)))
    graph = replace(graph, tensors=tuple(tensors), ops=tuple(ops), outputs=outputs)
    model = replace(case.model, graphs=(graph, *case.model.graphs[1:]), signatures=())
    return replace(case, model=model)


def default_models(cases: int, seed: int) -> Iterator[Workload]:
    for number in range(cases):
        for name in generators():
            case = with_hidden_outputs(draw_case(name, seed, number))
            yield case.workload(f"{name}-{seed}-{number}")
    for recipe in sorted(SHIPPED.glob("Net_*/test.recipe")):
        yield prepare(recipe, Scenario(samples=2, seed=seed))


class Tally:
    def __init__(self) -> None:
        self.counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.operators: set[str] = set()

    def add(self, work: Workload, what: str, dump: str, outcome: str) -> None:
        self.counts[what, dump][outcome] += 1
        if outcome in ("missed", "false alarm"):
            print(f"{work.target.name}: {what}, {dump}: {outcome}", file=sys.stderr)

    def total(self, outcome: str) -> int:
        return sum(counts[outcome] for counts in self.counts.values())

    def rows(self, names: Sequence[str], outcomes: Sequence[str]) -> list[str]:
        rows = []
        for dump in DUMPS:
            counts = {name: self.counts[name, dump] for name in names}
            counts["all"] = sum(counts.values(), Counter())
            rows += [[name, dump, *(str(n[o]) for o in outcomes)] for name, n in counts.items()]
        return table(["", "dump", *(f">{outcome}" for outcome in outcomes)], rows)


def plant_faults(work: Workload, tally: Tally, faults: int, rng: Generator) -> None:
    steps = executor_for(work.job).steps
    sites = [
        number
        for number, step in enumerate(steps)
        if step.needs and step.op.outputs and not step.call.output.tensor.name.endswith("/flat")
        if step.call.output.tensor.size and step.call.output.dtype.numpy.kind in "iufb"
    ]
    right, done = planted(work, None, 0, rng), 0
    for fault in rng.permutation(list(FAULTS)).tolist() if sites and right else ():
        at = int(rng.choice(sites))
        try:
            wrong = planted(work, fault, at, rng)
        except (InvalidOperator, Unsupported):
            continue  # Such as an index that the fault put out of range.
        if right and wrong and all(right[i].shape == wrong[i].shape for i in right):
            tally.operators.add(steps[at].op.code)
            for dump in DUMPS:
                tally.add(work, fault, dump, outcome_of_fault(work, right, wrong, dump))
            if (done := done + 1) == faults:
                return


def try_healthy(work: Workload, tally: Tally, runtimes: Sequence[Runtime]) -> None:
    for name, values in healthy_runs(work, runtimes):
        runs = {dump: judged(work, values, dump) for dump in DUMPS}
        if name in LITERT_PATHS and not runs["full"].passed:
            tally.add(work, name, "full", "own fault")  # LiteRT has some; `fuzz` sorts those out.
            continue
        for dump, run in runs.items():
            failed = "unchecked" if run.verdict is Verdict.UNCHECKED else "false alarm"
            tally.add(work, name, dump, "passed" if run.passed else failed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--cases", type=int, default=2)
    parser.add_argument("--faults", type=int, default=6, help="for each model")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    own = (prepare(name, Scenario(samples=4, seed=arguments.seed)) for name in arguments.targets)
    models = own if arguments.targets else default_models(arguments.cases, arguments.seed)
    tally, engines = Tally(), (*LITERT_PATHS, *STRANGERS)
    with ExitStack() as stack, np.errstate(all="ignore"):
        runtimes = [stack.enter_context(open_runtime(name)) for name in engines]
        for number, work in enumerate(models):
            plant_faults(
                work, tally, arguments.faults, np.random.default_rng([arguments.seed, number])
            )
            try_healthy(work, tally, runtimes)
    print(*tally.rows(list(FAULTS), FAULTY), "", sep="\n")
    print(*tally.rows(engines, (*HEALTHY, "own fault")), "", sep="\n")
    print(f"Faults were planted in {len(tally.operators)} kinds of operator.")
    return int(bool(tally.total("missed") or tally.total("false alarm")))


if __name__ == "__main__":
    sys.exit(main())

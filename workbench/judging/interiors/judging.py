"""Judges the subgraphs that a runtime was stepped through, and by them their caller."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from flatbuf.edit import called_graphs, callees, reachable_graphs
from flatbuf.model import Model, Op
from flatbuf.resources import keeps_state
from kernels_ref.errors import Unsupported
from workbench.inputs.workload import Workload
from workbench.judging.gate import Gate
from workbench.judging.interiors.stepping import CALLERS, MAX_BYTES, Arguments, Stepper
from workbench.reports import wording
from workbench.reports.report import ProducedRow, Report, Run, Verdict
from workbench.runtimes.base import Runtime
from workbench.runtimes.reference import executor_for
from workbench.runtimes.tapping import identical
from workbench.support.errors import InputError, RuntimeFailure

Compare = Callable[[Workload, Sequence[Runtime], Gate], Report]


@dataclass
class _Interior:
    """What was learnt inside one operator."""

    rows: list[ProducedRow] = field(default_factory=list)
    is_reproduced: bool = True
    """Whether stepping through it gave the bits that the operator gave."""
    obstacle: str | None = None


def with_interiors(
    report: Report, workload: Workload, runtimes: Sequence[Runtime], gate: Gate, compare: Compare
) -> Report:
    """With the callers' verdicts settled, and warnings about what was not seen inside them."""
    callers = {at: op for at, op in enumerate(workload.job.graph.ops) if op.code in CALLERS}
    if not callers:
        return report
    runs, warnings = [], list(report.warnings)
    for run, runtime in zip(report.runs, runtimes, strict=True):
        for at, op in callers.items() if runtime.runs_any_model and run.status == "ok" else ():
            interior = _looked_into(workload, op, runtime, gate, compare)
            own = [row for row in run.produced if row.op_index == at]
            settled = {row.index: row for row in _settled(own, interior, gate)}
            operands = [settled.get(row.index, row) for row in run.operands]
            run = replace(run, operands=operands, inner=[*run.inner, *interior.rows])
            warnings += (
                f"Operator {at} ({op.code}): {gap}." for gap in _gaps(workload, op, interior, run)
            )
        runs.append(run)
    passed = all(run.passed for run in runs)
    return replace(report, passed=passed, runs=runs, warnings=list(dict.fromkeys(warnings)))


def _looked_into(
    workload: Workload, op: Op, runtime: Runtime, gate: Gate, compare: Compare
) -> _Interior:
    model, interior = workload.job.model, _Interior()
    if any(keeps_state(model.graphs[index]) for index in reachable_graphs(model, [op])):
        return _Interior(obstacle="they keep state")
    try:
        calls = list(_calls(workload, op, runtime))
        with closing(Stepper(model, runtime)) as stepper:
            for inputs, outputs in calls:
                pairs = zip(stepper.outputs(op, inputs), outputs, strict=True)
                interior.is_reproduced &= all(identical(*pair) for pair in pairs)
        for graph_index, visits in stepper.workloads():
            (run,) = compare(visits, [runtime], gate).runs
            if run.status != "ok":
                raise Unsupported(run.message)
            interior.rows += _renumbered(run, model, graph_index)
    except (Unsupported, InputError, RuntimeFailure) as obstacle:
        return _Interior(obstacle=" ".join(str(obstacle).split()).rstrip("."))
    return interior


def _calls(workload: Workload, op: Op, runtime: Runtime) -> Iterator[tuple[Arguments, Arguments]]:
    """The operator's inputs and outputs on this runtime, sample by sample."""
    constants, size = executor_for(workload.job).constants, 0
    with runtime.open(workload.job) as session:
        for inputs, samples in workload.batches_of_one_shape():
            values = {**inputs, **session.run(inputs, samples).values}
            changing = {*op.inputs, *op.outputs} - constants.keys()
            if not values.keys() >= changing:
                raise Unsupported("the runtime does not show its inputs and outputs")
            if (size := size + sum(values[index].nbytes for index in changing)) > MAX_BYTES:
                raise Unsupported(f"their values pass {MAX_BYTES >> 20} MiB; try fewer --samples")
            for k in range(samples):
                known = {i: x.values for i, x in constants.items()}
                known |= {index: values[index][k, ...] for index in changing}
                yield [known[i] for i in op.inputs], [known[i] for i in op.outputs]


def _renumbered(run: Run, model: Model, graph_index: int) -> list[ProducedRow]:
    """From the subgraphs' numbers in the model that was run to those in the user's."""
    numbers = [graph_index, *callees(model, model.graphs[graph_index])]
    return [replace(row, subgraph=numbers[row.subgraph]) for row in (*run.produced, *run.inner)]


def _settled(own: list[ProducedRow], interior: _Interior, gate: Gate) -> list[ProducedRow]:
    """The caller's rows that the operators inside it change."""
    open_rows = [row for row in own if row.verdict.rank >= Verdict.UNCHECKED.rank]
    failing = [r for r in interior.rows if not r.passed and r.verdict is not Verdict.UNCHECKED]
    if failing:
        # An operator that calls another subgraph only passes on what was found in there.
        first = min(failing, key=lambda row: (row.op in CALLERS, -row.verdict.rank))
        if not open_rows and interior.is_reproduced:  # The fault is too small for their bounds.
            open_rows = [row for row in own if row.differs] or own
        return [_blamed(row, first) for row in open_rows]
    if interior.obstacle or any(row.verdict is Verdict.UNCHECKED for row in interior.rows):
        return []
    if not interior.is_reproduced:
        doubt = "its subgraphs are right when run by themselves, and then give other values"
        return [replace(r, reason="; ".join(filter(None, (r.reason, doubt)))) for r in open_rows]
    return [_vouched_for(row, gate) for row in open_rows]


def _blamed(row: ProducedRow, inner: ProducedRow) -> ProducedRow:
    where = f'{wording.operator(inner)} of subgraph {inner.subgraph} -> "{inner.key}"'
    row = replace(
        row, passed=False, rules=[], reason=f"inside it, {where}: {wording.finding(inner)}"
    )
    return replace(row, verdict=inner.verdict, cause=inner.cause, fault=inner.fault)


def _vouched_for(row: ProducedRow, gate: Gate) -> ProducedRow:
    verdict = Verdict.WITHIN if row.is_float else Verdict.EXPLAINED
    reason = "every operator inside it is right, on the runtime's own values"
    passed = gate.accepts(verdict, row.is_float)
    return replace(row, verdict=verdict, passed=passed, reason=reason, cause=None, deviation=None)


def _gaps(workload: Workload, op: Op, interior: _Interior, run: Run) -> Iterator[str]:
    if interior.obstacle:
        yield f"{run.runtime} is judged only at its outputs, not inside: {interior.obstacle}"
        return
    graphs, reached = workload.job.model.graphs, {row.subgraph for row in interior.rows}
    for index in called_graphs(op):
        if graphs[index].ops and index not in reached:
            yield f"no sample reached its subgraph {index}, so nothing in there was judged"

"""Adds to a report what the apps behind its dumps did wrong."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from flatbuf.model import Graph
from workbench.inputs.workload import Workload
from workbench.judging.app_faults import guesses
from workbench.judging.app_faults.evidence import Evidence
from workbench.judging.app_faults.fed import differences
from workbench.judging.app_faults.mistake import BY_NAME, Mistake, fault
from workbench.judging.app_faults.search import Compare, Search
from workbench.reports.report import AppFault, ProducedRow, Report, Run, Verdict
from workbench.runtimes.base import Runtime
from workbench.runtimes.dump import Dump, DumpRuntime
from workbench.support.text import listed


def with_app_faults(
    report: Report, workload: Workload, runtimes: Sequence[Runtime | None], compare: Compare
) -> Report:
    dumps = {runtime.name: runtime for runtime in runtimes if isinstance(runtime, DumpRuntime)}
    warnings, passed = list(report.warnings), report.passed

    def examined(run: Run) -> Run:
        nonlocal passed
        if run.runtime not in dumps or run.status != "ok":
            return run
        with np.errstate(all="ignore"):
            found = list(
                _findings(workload, dumps[run.runtime].contents(workload.job), run, compare)
            )
        warnings.extend(f"{run.runtime}: {text}" for text in found if isinstance(text, str))
        faults = [one for one in found if isinstance(one, AppFault)]
        passed = passed and not faults
        return replace(run, app_faults=faults)

    runs, against = list(map(examined, report.runs)), report.against and examined(report.against)
    return replace(report, runs=runs, against=against, warnings=warnings, passed=passed)


def _findings(
    workload: Workload, dump: Dump, run: Run, compare: Compare
) -> Iterator[AppFault | str]:
    """The app's faults, and warnings about what falls short of one."""
    graph, evidence = workload.job.graph, Evidence(workload, dump)
    yield from differences(workload, dump)
    if dump.misplaced:
        names = listed([graph.keys[index] for index in dump.misplaced])
        account = f"read the outputs in another order: by their shapes, it mixed up {names}"
        yield fault(Mistake("output-order", account, BY_NAME))
    if dump.unknown_inputs or not graph.inputs:
        return
    rows = {row.index: row for row in run.produced if row.index in dump.columns}
    found = _reproducing(evidence, rows, compare)
    yield from found
    kinds = {one.kind for one in found if isinstance(one, AppFault)}
    for index in dump.retyped:
        # Only where the same bytes are right: otherwise the type is the least of its troubles.
        is_right = index in rows and (kinds or rows[index].verdict is not Verdict.UNEXPLAINED)
        if is_right and "output-type" not in kinds:
            values = evidence.dumped([index])[index]
            seen = {index: values.view(np.uint8 if values.dtype == np.int8 else np.int8)}
            cost = evidence.cost(seen, {index: values})
            yield fault(guesses.retyped(graph.keys[index], values.dtype), cost)


def _reproducing(
    evidence: Evidence, rows: Mapping[int, ProducedRow], compare: Compare
) -> list[AppFault | str]:
    graph = evidence.graph
    knows_all = evidence.dump.columns.keys() >= {*graph.inputs, *evidence.workload.job.variables}
    if knows_all and any(row.cause for row in rows.values()):
        return []  # A fault of a kernel has been named, on inputs that are not in doubt.
    outputs = tuple(index for index in graph.outputs if index in rows)
    for held in dict.fromkeys([_frontier(graph, rows), outputs]):
        is_reproduced = all(rows[index].rules for index in held)
        if not is_reproduced and (found := list(Search(evidence, held, compare).findings())):
            return found
    return []


def _frontier(graph: Graph, shown: Iterable[int]) -> tuple[int, ...]:
    """The shown tensors that the inputs reach first, which no later kernel's fault can blur."""
    ends, reached, found = set(shown), set(graph.inputs), []
    for op in graph.ops:
        if reached.intersection(op.inputs):
            found += [index for index in op.outputs if index in ends]
            reached.update(set(op.outputs) - ends)
    return tuple(found)

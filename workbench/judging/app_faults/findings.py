"""Adds to a report what the apps behind its dumps did wrong."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from flatbuf.model import Graph
from workbench.inputs.workload import Workload
from workbench.judging.app_faults import guesses
from workbench.judging.app_faults.evidence import Evidence
from workbench.judging.app_faults.fed import differences
from workbench.judging.app_faults.mistake import fault
from workbench.judging.app_faults.search import Compare, Search
from workbench.reports.report import AppFault, Report, Run, Verdict
from workbench.runtimes.base import Runtime
from workbench.runtimes.dump import Dump, DumpRuntime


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
        yield fault(guesses.misplaced(evidence, dump.misplaced), "Their shapes show it.")
    if dump.unknown_inputs or not graph.inputs:
        return
    rows = {row.index: row for row in run.produced if row.index in dump.columns}
    outputs = [index for index in graph.outputs if index in rows]
    for index in outputs:
        if index in dump.retyped and rows[index].verdict is not Verdict.UNEXPLAINED:
            (values,) = evidence.dumped([index]).values()
            seen = values.view(np.uint8 if values.dtype == np.int8 else np.int8)
            yield fault(
                guesses.retyped(graph.keys[index], values.dtype), evidence.cost({index: seen})
            )
    knows_all = dump.columns.keys() >= {*graph.inputs, *workload.job.variables}
    if knows_all and any(row.cause for row in rows.values()):
        return  # A fault of a kernel has been named, on inputs that are not in doubt.
    for held in dict.fromkeys([_frontier(graph, rows), tuple(outputs)]):
        if not all(rows[index].rules for index in held) and (
            found := list(Search(evidence, held, compare).findings())
        ):
            yield from found
            return


def _frontier(graph: Graph, shown: Iterable[int]) -> tuple[int, ...]:
    """The shown tensors that the inputs reach first, which no later kernel's fault can blur."""
    ends, reached, found = set(shown), set(graph.inputs), []
    for op in graph.ops:
        if reached.intersection(op.inputs):
            found += [index for index in op.outputs if index in ends]
            reached.update(set(op.outputs) - ends)
    return tuple(found)

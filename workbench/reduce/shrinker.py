"""Shrinks a specimen for as long as a runtime still shows the same kind of difference on it."""

from contextlib import suppress
from typing import NamedTuple

from kernels_ref.errors import InvalidOperator, Unsupported
from workbench.judging.comparison import run_comparison
from workbench.reduce.reductions import reductions
from workbench.reduce.specimen import Specimen
from workbench.reports.report import ProducedRow, Verdict
from workbench.runtimes.base import Runtime

_MOST_RUNS = 400


class Shrunk(NamedTuple):
    specimen: Specimen
    row: ProducedRow
    runs: int


def judged(specimen: Specimen, runtime: Runtime) -> ProducedRow | None:
    """The output's row, or None if the runtime declines this specimen or dies on it."""
    comparison = run_comparison(specimen.workload(), [runtime])
    rows = [] if comparison.model_failure() else comparison.report.runs[0].produced
    return next((row for row in rows if row.index == specimen.output), None)


def shrink(specimen: Specimen, row: ProducedRow, runtime: Runtime) -> Shrunk:
    """`row` is the specimen's own, and shows a difference."""
    runs, improved = 0, True
    while improved:
        improved = False
        worst = tuple(row.worst.index) if row.worst else (0,) * len(row.shape)
        for reduce in reductions(specimen, worst):
            if runs == _MOST_RUNS:
                break
            with suppress(InvalidOperator, Unsupported):
                smaller = reduce()
                runs += 1
                if (found := judged(smaller, runtime)) and _is_like(found, row):
                    specimen, row, improved = smaller, found, True
                    break
    return Shrunk(specimen, row, runs)


def _is_like(found: ProducedRow, row: ProducedRow) -> bool:
    if not found.differs or found.verdict is not row.verdict:
        return False
    if row.verdict is Verdict.UNEXPLAINED:
        # A wrap-around should not dwindle into an off-by-one, which could be another matter.
        return _is_gross(found) or not _is_gross(row)
    return set(row.rules) <= set(found.rules) or bool(row.splits)


def _is_gross(row: ProducedRow) -> bool:
    return row.introduced is None or row.introduced.max_steps > 1 or row.introduced.non_finite > 0

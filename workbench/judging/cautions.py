"""Warnings about a comparison that passes but proves little, or hides something large."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from workbench.reports import wording
from workbench.reports.report import Coverage, ProducedRow, Report, Run, Verdict
from workbench.support.text import listed

# RELU alone clips half of a healthy output, and trained networks have far sparser inner layers.
_MOSTLY_CLIPPED = {"output": 2 / 3, "intermediate": 0.98}
_IDLE = 0.05
"""The share of channels that may stay constant without a warning."""


def cautions(runs: Sequence[Run], varying: Mapping[str, Set[int]], samples: int) -> list[str]:
    """`varying` gives, per runtime, the outputs that were not the same for every sample."""
    found: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for row in run.produced:
            repeats = samples > 1 and row.role == "output" and row.index not in varying[run.runtime]
            for caution in _cautions(run, row, repeats):
                found[caution][row.key] = None
    return [f"{caution}: {listed(list(names))}." for caution, names in found.items()]


def with_coverage(report: Report, coverage: Coverage | None) -> Report:
    report = replace(report, coverage=coverage)
    if not coverage or coverage.constant - (coverage.dead or 0) <= _IDLE * coverage.channels:
        return report
    can_vary = report.seed is not None and "--draw=varied" not in report.arguments
    more = "--draw varied or more samples" if can_vary else "More samples"
    warning = f"{wording.coverage(report)} A fault there may not show. {more} may exercise more."
    return replace(report, warnings=[*report.warnings, warning])


def _clipped(row: ProducedRow) -> float:
    """A span has no ideal value, so its share at the ends of the type stands in."""
    if row.span and row.range:
        return row.range.saturated or 0
    return row.error.clipped if row.error else 0


def _cautions(run: Run, row: ProducedRow, repeats: bool) -> Iterator[str]:
    if row.introduced is None:
        return
    flat = row.range and row.range.min == row.range.max and row.introduced.elements > 1
    if repeats or (flat and (row.role == "output" or (row.range and row.range.used is not None))):
        yield f"A constant {row.role} proves little"
    elif _clipped(row) > _MOSTLY_CLIPPED.get(row.role, 1):
        yield f"A mostly clipped {row.role} proves little"
    is_rounding = row.verdict is Verdict.EXPLAINED and not (row.is_float or row.span)
    if is_rounding and row.introduced.max_steps > 1:
        yield f"On {run.runtime}, an explained difference is larger than one step"
    if row.is_float and row.range is None and row.introduced.elements:
        yield "An operand with no finite value proves little"

"""The lint report for a terminal: one entry to a rule, and its worst cases."""

from collections import Counter
from collections.abc import Iterator

from workbench.linting.registry import rules
from workbench.linting.report import (
    DEVICE_RULES,
    Finding,
    LintReport,
    LintReports,
    Severity,
    Unchecked,
)
from workbench.linting.terminal.devices import device_sections
from workbench.linting.terminal.layout import SHOWN_ROWS, groups, place, wrap
from workbench.support.text import count

_SHOWN = {Severity.ERROR: 3, Severity.WARNING: 2, Severity.NOTE: 1}


def render(report: LintReport, *, verbose: bool = False) -> list[str]:
    findings = [finding for finding in report.findings if finding.rule not in DEVICE_RULES]
    sections = [
        *(_entry(group, verbose) for group in groups(findings, lambda f: (f.severity, f.rule))),
        _unchecked(report.unchecked, verbose),
        *device_sections(report, verbose),
    ]
    lines: list[str] = []
    for section in sections:
        lines += [*part, ""] if (part := list(section)) else []
    return [*lines, *_summary(report)]


def conclusion(every: LintReports) -> str:
    passed = sum(report.passed for report in every.reports)
    total = count(len(every.reports) + len(every.unreadable), "target")
    unread = f"; {len(every.unreadable):,} could not be read" * bool(every.unreadable)
    return f"{'PASS' if every.passed else 'FAIL'}  {passed:,} of {total} passed{unread}"


def _entry(group: list[Finding], verbose: bool) -> Iterator[str]:
    first = group[0]
    shown = group if verbose else sorted(group, key=_rank, reverse=True)[: _SHOWN[first.severity]]
    heading = f"{first.severity}: {first.rule}"
    if len(shown) < len(group):
        which = "worst" if rules()[first.rule].rank_by else "first"
        heading += f" (the {which} {len(shown)} of {len(group):,})".replace(" 1 of", " of")
    yield heading
    for finding in shown:
        yield from wrap(f"{place(finding, verbose)} {finding.message}.", "  ", "    ")
    if first.remedy and (verbose or first.severity is not Severity.NOTE):
        yield from wrap(first.remedy, "  remedy: ", "    ")


def _rank(finding: Finding) -> float:
    figure = finding.figures.get(rules()[finding.rule].rank_by or "", 0)
    return 0 if isinstance(figure, list) else float(figure)


def _unchecked(entries: list[Unchecked], verbose: bool) -> Iterator[str]:
    if not entries:
        return
    yield "unchecked"
    alike = groups(entries, lambda e: (e.subgraph, e.op_index, e.operand) * verbose + (e.reason,))
    for group in alike if verbose else alike[:SHOWN_ROWS]:
        others = len({(entry.subgraph, entry.op_index, entry.operand) for entry in group}) - 1
        where = place(group[0], verbose) if group[0].op or group[0].operand else "the model"
        where += f" and {others:,} more" * bool(others)
        names = ", ".join(dict.fromkeys(entry.rule for entry in group))
        yield from wrap(f"{names} for {where}: {group[0].reason.rstrip('.')}.", "  ", "    ")
    if not verbose and len(alike) > SHOWN_ROWS:
        yield f"  and {count(len(alike) - SHOWN_ROWS, 'more reason')}"


def _summary(report: LintReport) -> list[str]:
    totals = Counter(finding.severity for finding in report.findings)
    parts = [count(totals[severity], severity) for severity in Severity]
    if report.unchecked:
        parts.append(f"{count(len(report.unchecked), 'check')} not made")
    line = f"{'PASS' if report.passed else 'FAIL'}  {report.model.name}: {', '.join(parts)}"
    return wrap(line + f"; disabled: {', '.join(report.disabled)}" * bool(report.disabled))

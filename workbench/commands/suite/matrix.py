"""The suite's report as plain text. Like rows fold into one, so a large suite stays short."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from workbench.commands.suite.result import SuiteReport
from workbench.reports import wording
from workbench.reports.evaluation import Evaluation
from workbench.reports.evaluation_text import score_cells
from workbench.reports.layout import command_lines, sentence
from workbench.reports.report import Report, Run, Verdict
from workbench.support.text import WIDTH, count, shorten, table, width, wrap

T = TypeVar("T")

_ROWS_SHOWN = 10
"""Of those that passed, and of those that did not."""
_TROUBLES_SHOWN = 3
_MESSAGE_LINES = 5
_COLUMNS = 4
_NAME_WIDTH = 44
_STATUSES = ("ERROR", "FAIL", "PASS")

_Row = tuple[list[str], tuple[str, ...]]
"""Targets, and the status and cells that they have in common."""


def render(suite: SuiteReport, *, verbose: bool = False) -> str:
    by_runtime: defaultdict[str, list[Run]] = defaultdict(list)
    for report in suite.reports:
        for run in report.runs:
            by_runtime[run.runtime].append(run)
    status, headline = _conclusion(suite)
    sections = [
        *_errors(suite, verbose),
        *_findings(suite.reports, verbose),
        *_shortfalls(suite.reports, verbose),
        *_matrices(suite.reports, list(by_runtime), verbose),
        list(_accuracy(suite.evaluations, verbose)),
        _totals(by_runtime) if by_runtime else [],
        sentence(headline, f"{status:6}"),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def page(suite: SuiteReport) -> str:
    from workbench.reports import html

    status, headline = _conclusion(suite)
    runtimes = dict.fromkeys(run.runtime for report in suite.reports for run in report.runs)
    return html.page("suite", suite, status=status, headline=headline, runtimes=list(runtimes))


def warnings(suite: SuiteReport, *, verbose: bool = False) -> list[str]:
    found = [f"{r.model.name}: {text}" for r in suite.reports for text in r.warnings]
    shown, more = _some(found, _TROUBLES_SHOWN, verbose)
    return [*suite.warnings, *shown, *more]


def errors(suite: SuiteReport) -> dict[str, list[str]]:
    """Each message of a target that was not loaded or a run that failed, and whom it struck."""
    struck: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for unloaded in suite.unloaded:
        struck[unloaded.message][unloaded.name] = None
    for report in suite.reports:
        for run in report.failed_runs:
            struck[run.message or ""][report.model.name] = None
    return {message: list(names) for message, names in struck.items()}


def _errors(suite: SuiteReport, verbose: bool) -> Iterator[list[str]]:
    shown, more = _some(list(errors(suite).items()), _TROUBLES_SHOWN, verbose)
    for message, names in shown:
        lines = wrap(message, " " * 6)
        if not verbose and len(lines) > _MESSAGE_LINES:  # The last line is the way out.
            lines = [*lines[: _MESSAGE_LINES - 2], "      ...", lines[-1]]
        yield [f"ERROR {_names(names, WIDTH - 6)}", *lines]
    yield more


def _findings(reports: Sequence[Report], verbose: bool) -> Iterator[list[str]]:
    """Of each target, the worst."""
    failed = [report for report in reports if any(report.findings())]
    shown, more = _some(failed, _TROUBLES_SHOWN, verbose)
    for report in shown:
        run, row = next(pair for pair in wording.noteworthy(report) if not pair[1].passed)
        name = shorten(report.model.name, _NAME_WIDTH)
        where = f'{wording.operator(row)} -> "{shorten(row.key, _NAME_WIDTH)}"'
        lines = sentence(f"{name} on {run.runtime}: {where}", "FAIL  ")
        lines += sentence(f"{row.verdict}: {wording.finding(row)}", " " * 6)
        for command in wording.next_commands(report, run, row)[:1]:
            lines += command_lines(command, " " * 6)
        yield lines
    yield more


def _shortfalls(reports: Sequence[Report], verbose: bool) -> Iterator[list[str]]:
    shown, more = _some([each for each in reports if each.shortfalls], _TROUBLES_SHOWN, verbose)
    for report in shown:
        texts, rest = _some(report.shortfalls, _MESSAGE_LINES, verbose)
        lines = (line for text in (*texts, *rest) for line in sentence(text, " " * 6))
        yield [f"FAIL  {shorten(report.model.name, WIDTH - 6)}", *lines]
    yield more


def _accuracy(evaluations: Sequence[Evaluation], verbose: bool) -> Iterator[str]:
    rows = [
        [each.model, run.runtime, f"{each.samples:,}", top1 or "-", agreement or "-", snr or "-"]
        for each in evaluations
        for run in each.runs
        for top1, *_, agreement, _, snr in [score_cells(run)]
    ]
    shown, more = _some(rows, _ROWS_SHOWN, verbose)
    header = ["target", "runtime", ">samples", ">top-1", ">agreement", ">signal to noise"]
    yield from table(header, shown) + more if rows else ()


def _matrices(reports: Sequence[Report], runtimes: list[str], verbose: bool) -> Iterator[list[str]]:
    """Columns that do not fit go on in another table."""
    rows = sorted(
        (([report.model.name], _cells(report, runtimes)) for report in reports),
        key=lambda row: _STATUSES.index(row[1][0]),
    )
    failed, more_failed = _folded([row for row in rows if row[1][0] != "PASS"], verbose)
    passed, more_passed = _folded([row for row in rows if row[1][0] == "PASS"], verbose)
    for start in range(0, len(runtimes), _COLUMNS):
        part = slice(start, start + _COLUMNS)
        cells = [row[1][1:][part] for row in (*failed, *passed)]
        headings = runtimes[part]
        if _room(headings, cells) < _NAME_WIDTH * 2 // 3:
            headings = [f"#{number + 1}" for number in range(len(runtimes))][part]
        room = _room(headings, cells)
        body = [[row[0], _names(names, room), *row[1:][part]] for names, row in (*failed, *passed)]
        yield table(["", "target", *headings], body)
    if hidden := more_failed + more_passed:
        yield [f"  ... and {count(hidden, 'target')} more. -v shows them all."]


def _cells(report: Report, runtimes: Sequence[str]) -> tuple[str, ...]:
    cells = {run.runtime: _cell(run) for run in report.runs}
    return (wording.status(report), *(cells.get(name, "-") for name in runtimes))


def _cell(run: Run) -> str:
    if run.status == "failed":
        return "! did not run"
    return run.verdict if run.passed else f"! {run.verdict}"


def _folded(rows: list[_Row], verbose: bool) -> tuple[list[_Row], int]:
    """The rows to show, and the number of targets that they leave out."""
    if verbose or len(rows) <= _ROWS_SHOWN:
        return rows, 0
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for names, cells in rows:
        alike[cells] += names
    groups = [(names, cells) for cells, names in alike.items()]
    groups.sort(key=lambda row: (_STATUSES.index(row[1][0]), -len(row[0])))
    return groups[:_ROWS_SHOWN], sum(len(names) for names, _ in groups[_ROWS_SHOWN:])


def _room(headings: Sequence[str], cells: Sequence[Sequence[str]]) -> int:
    """What these columns leave for the targets' names."""
    columns = sum(max(map(width, column)) + 2 for column in zip(headings, *cells, strict=True))
    return WIDTH - len("  ERROR  ") - columns


def _names(names: Sequence[str], room: int) -> str:
    others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return shorten(names[0], max(room - len(others), 8)) + others


def _totals(by_runtime: dict[str, list[Run]]) -> list[str]:
    """Targets by their worst verdict. A column of zeros is left out."""
    counts = [
        Counter(run.verdict if run.status == "ok" else "did not run" for run in runs)
        for runs in by_runtime.values()
    ]
    kinds = [kind for kind in (*Verdict, "did not run") if any(row[kind] for row in counts)]
    rows = [
        [
            str(number),
            name,
            *(f"{row[kind]:,}" for kind in kinds),
            next(filter(None, map(wording.build, runs)), "-"),
        ]
        for number, ((name, runs), row) in enumerate(
            zip(by_runtime.items(), counts, strict=True), 1
        )
    ]
    return table([">#", "runtime", *(f">{kind}" for kind in kinds), "build"], rows)


def _conclusion(suite: SuiteReport) -> tuple[str, str]:
    statuses = Counter(map(wording.status, suite.reports))
    overall = "ERROR" if suite.unloaded or statuses["ERROR"] else "PASS" if suite.passed else "FAIL"
    others = {
        "failed the gate": statuses["FAIL"],
        "did not run everywhere": statuses["ERROR"],
        "could not be loaded": len(suite.unloaded),
    }
    parts = [f"{statuses['PASS']:,} of {count(len(suite.results), 'target')} passed"]
    parts += [f"{number:,} {what}" for what, number in others.items() if number]
    reused = f" {len(suite.reused):,} came from an earlier run." if suite.reused else ""
    return overall, f"{', '.join(parts)}.{reused}"


def _some(items: list[T], limit: int, verbose: bool) -> tuple[list[T], list[str]]:
    """The items to show, and a line about the rest."""
    if verbose or len(items) <= limit:
        return items, []
    return items[:limit], [f"... and {len(items) - limit:,} more. -v shows them all."]

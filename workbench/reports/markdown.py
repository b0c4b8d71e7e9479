"""Markdown for a CI summary. Users' text appears only as code, where nothing is markup."""

import re
from collections.abc import Iterable, Iterator, Sequence

from workbench.reports import accuracy, wording
from workbench.reports.figures import Accuracy
from workbench.reports.report import ModelInfo, Report, Run, Unloaded
from workbench.reports.rollup import by_block, worst_blocks
from workbench.support.text import count, printable, shorten

# GitHub drops a step's summary that is larger than 1 MiB.
_TARGETS_DETAILED = 25
_FINDINGS_SHOWN = 10
_RANKED_SHOWN = 10
_BLOCKS_SHOWN = 30
_NAME_WIDTH = 80
_MESSAGE_LENGTH = 2000


def render(results: Sequence[Report | Unloaded]) -> str:
    """One result in full; several as a matrix, followed by those that did not pass."""
    parts = _result(results[0], "##") if len(results) == 1 else _overview(results)
    return "\n\n".join(parts) + "\n"


def _overview(results: Sequence[Report | Unloaded]) -> Iterator[str]:
    troubled = [result for result in results if _status(result) != "PASS"]
    overall = min(map(_status, troubled), key=("ERROR", "FAIL", "WARN").index, default="PASS")
    targets = set(map(_target, results))
    passed = len(targets - set(map(_target, troubled)))
    yield f"## {overall}: {passed} of {count(len(targets), 'target')} passed"
    reports = [result for result in results if isinstance(result, Report)]
    runtimes = list(dict.fromkeys(run.runtime for report in reports for run in report.runs))
    # One target may come as several reports, each for some of the runtimes.
    matrix: dict[ModelInfo, dict[str, str]] = {}
    for result in sorted(results, key=lambda result: _status(result) == "PASS"):
        if isinstance(result, Unloaded):
            matrix[_target(result)] = dict.fromkeys(runtimes, "**not loaded**")
        else:
            cells = matrix.setdefault(_target(result), {})
            cells |= {run.runtime: _outcome(run) for run in result.runs}
    yield _table(
        ["target", *map(_code, runtimes)],
        ([_code(key.name), *(row.get(r, "-") for r in runtimes)] for key, row in matrix.items()),
    )
    for result in troubled[:_TARGETS_DETAILED]:
        yield from _result(result, "###")
    if len(troubled) > _TARGETS_DETAILED:
        yield f"... and {len(troubled) - _TARGETS_DETAILED} more that did not pass."


def _result(result: Report | Unloaded, heading: str) -> Iterator[str]:
    if isinstance(result, Unloaded):
        yield f"{heading} ERROR: {_code(result.name)} could not be loaded"
        yield _fenced([result.message])
        return
    yield f"{heading} {wording.status(result)}: {_code(result.model.name)}"
    allowed = f"; {_code(gate)}" if (gate := wording.gate(result)) else ""
    yield f"{wording.conclusion(result, _code)} ({wording.sampling(result)}{allowed})"
    if runs := result.completed_runs:
        yield _table(["runtime", "verdicts", "rules", "first difference"], map(_run_cells, runs))
    for run in result.failed_runs:
        yield f"{_code(run.runtime)} failed:"
        yield _fenced([run.message or ""])
    yield from _findings(result)
    yield from _blocks(result)
    if pin := wording.pin_command(result):
        yield wording.PIN
        yield _fenced([printable(pin)])
    if result.accuracy:
        yield from _accuracy(result.accuracy, f"{heading}#")
    if result.warnings:
        yield "Warnings:"
        yield _fenced(result.warnings[:_FINDINGS_SHOWN])
    if len(result.warnings) > _FINDINGS_SHOWN:
        yield f"... and {len(result.warnings) - _FINDINGS_SHOWN} more."


def _run_cells(run: Run) -> list[str]:
    first = run.first_difference
    return [
        _code(run.runtime),
        wording.verdict_counts(run),
        _code(wording.rules(run.produced)),
        _code(wording.operator(first)) if first else "none",
    ]


def _findings(report: Report) -> Iterator[str]:
    for run, fault in report.app_faults[:_FINDINGS_SHOWN]:
        yield f"**app fault** on {_code(run.runtime)}: {_code(fault.kind)}"
        yield _fenced([fault.message])
    found = wording.noteworthy(report)
    for run, row in found[:_FINDINGS_SHOWN]:
        where = f"{_code(wording.operator(row))} → {_code(row.key)}"
        yield f"**{wording.label(row)}** on {_code(run.runtime)}: {where}"
        lines = [wording.finding(row), *wording.next_commands(report, run, row)]
        yield _fenced(map(printable, lines))
    if len(found) > _FINDINGS_SHOWN:
        yield f"... and {len(found) - _FINDINGS_SHOWN} more."


def _blocks(report: Report) -> Iterator[str]:
    blocks = by_block(report)
    rows = [
        [
            _code(result.block.name),
            _code(result.run.runtime),
            result.verdict if all(row.passed for row in result.rows) else f"**{result.verdict}**",
            _code(wording.rules(result.rows)),
            wording.tally(result.introduced),
            wording.tally(result.accumulated),
        ]
        for results in worst_blocks(blocks, _BLOCKS_SHOWN)
        for result in results
    ]
    if rows:
        yield _table(["block", "runtime", "verdict", "rules", ">introduced", ">accumulated"], rows)
        yield "Elements that differ (largest step): inside the block, and at its outputs."
    if len(blocks) > _BLOCKS_SHOWN:
        yield f"... and {count(len(blocks) - _BLOCKS_SHOWN, 'block')} with no worse verdict."


def _accuracy(figures: Accuracy, heading: str) -> Iterator[str]:
    yield f"{heading} {accuracy.headline(figures, _code)}"
    if outputs := [f"- {text}" for text in accuracy.outputs(figures, _code)]:
        yield "\n".join(outputs)
    if not (ranked := accuracy.ranking(figures)[:_RANKED_SHOWN]):
        yield accuracy.NO_RANKING
        return
    yield _table(accuracy.RANKING, ([_code(op), _code(key), *rest] for op, key, *rest in ranked))
    yield accuracy.legend(figures)
    yield _fenced(accuracy.advice_lines(figures))


def _target(result: Report | Unloaded) -> ModelInfo:
    return ModelInfo(result.name, "") if isinstance(result, Unloaded) else result.model


def _status(result: Report | Unloaded) -> str:
    return "ERROR" if isinstance(result, Unloaded) else wording.status(result)


def _outcome(run: Run) -> str:
    if run.status == "failed":
        return "**did not run**"
    if run.app_faults:
        return "**app fault**"
    return run.verdict if run.passed else f"**{run.verdict}**"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that starts with ">" aligns its column to the right."""
    rule = ["---:" if heading.startswith(">") else "---" for heading in header]
    lines = [[heading.removeprefix(">") for heading in header], rule, *rows]
    # A bar ends a cell even inside code.
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _code(text: str) -> str:
    text = shorten(text, _NAME_WIDTH) or " "
    ticks, gap = _longer_ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{gap}{text}{gap}{ticks}"


def _fenced(messages: Iterable[str]) -> str:
    cut = (m if len(m) <= _MESSAGE_LENGTH else f"{m[:_MESSAGE_LENGTH]}..." for m in messages)
    text = printable("\n".join(cut), keep="\n")
    fence = _longer_ticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _longer_ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])

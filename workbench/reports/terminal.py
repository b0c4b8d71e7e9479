"""The report as plain text: the conclusion first, and short unless `verbose`."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from workbench.report import Difference, OperandRow, ProducedRow, Report, Run, Verdict
from workbench.reports import wording
from workbench.text import WIDTH, count, dimensions, percent, printable, shorten, table, wrap

_SMALL_MODEL = 4
"""Up to this many produced operands, everything is shown."""
_FINDINGS_SHOWN = 4
_OUTPUTS_SHOWN = 2
_LEGEND = (
    "introduced, accumulated: elements that differ (largest step) on the runtime's own inputs, and "
    "from the model's. max, mean, rms: output minus the ideal value, in steps; perfect rounding "
    "gives 0.5, 0 and 0.289."
)


def render(report: Report, *, verbose: bool = False) -> str:
    runs = [run for run in (*report.runs, report.against) if run and run.status == "ok"]
    sections = [_head(report, runs), list(_failures(report)), list(_findings(report, verbose))]
    if runs:
        produced = runs[0].produced
        everything = verbose or len(produced) <= _SMALL_MODEL
        outputs = [row for row in produced if row.role == "output"][:_OUTPUTS_SHOWN]
        if len(produced) > _SMALL_MODEL:
            sections.append(_by_operator(runs))
        sections += [_operand(row, runs) for row in (produced if everything else outputs)]
        sections.append(_given(runs[0], everything))
        sections.append(_foot(report, runs, everything))
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def command_lines(command: str, indent: str) -> list[str]:
    """A shell command, continued over lines so that it both fits and can be pasted."""
    lines = [indent]
    for word in map(printable, map(shlex.quote, shlex.split(command))):
        if lines[-1].strip() and len(lines[-1]) + len(word) + 2 > WIDTH:
            lines[-1:] = [f"{lines[-1]}\\", f"{indent}  "]
        lines[-1] += f"{word} "
    return [line.rstrip() for line in lines]


def _head(report: Report, runs: Sequence[Run]) -> list[str]:
    lines = wrap(wording.conclusion(report), f"{wording.status(report):6}")
    lines += wrap(wording.circumstances(report), " " * 6)
    rows = [
        [
            run.runtime,
            wording.verdict_counts(run),
            wording.rules(run.produced),
            wording.operator(first) if (first := run.first_difference) else "none",
        ]
        for run in runs
    ]
    header = ["runtime", "verdicts", "rules", "first difference"]
    if rows and sum(max(len(row[column]) + 2 for row in rows) for column in range(4)) > WIDTH:
        # The rules of a large model are listed by operator further down.
        header, rows = header[:2] + header[3:], [row[:2] + row[3:] for row in rows]
    return [*lines, "", *table(header, rows)] if rows else lines


def _failures(report: Report) -> Iterator[str]:
    for run in report.failed_runs:
        yield from wrap(f"{run.runtime} failed:")
        yield from wrap(run.message or "", "  ")


def _findings(report: Report, verbose: bool) -> Iterator[str]:
    found = [
        (run, row)
        for run in report.runs
        for row in run.produced
        if not row.passed or row.verdict is Verdict.UNCHECKED
    ]
    found.sort(key=lambda pair: (-pair[1].verdict.rank, pair[1].op_index))
    for run, row in found if verbose else found[:_FINDINGS_SHOWN]:
        where = f'{wording.operator(row)} -> "{shorten(row.key, 32)}"'
        yield from wrap(f"{row.verdict} on {run.runtime}: {where}", "", "  ")
        yield from wrap(wording.finding(row), "  ")
        for command in wording.next_commands(report, run, row):
            yield from command_lines(command, "    ")
    if not verbose and len(found) > _FINDINGS_SHOWN:
        yield f"... and {len(found) - _FINDINGS_SHOWN} more; --verbose lists them."
    if any(row.verdict is Verdict.UNCHECKED and not row.passed for _, row in found):
        yield "--allow-unchecked lets the gate pass on what could not be checked."


def _by_operator(runs: Sequence[Run]) -> list[str]:
    groups: defaultdict[str, defaultdict[str, list[ProducedRow]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run in runs:
        for row in run.produced:
            groups[row.op][run.runtime].append(row)
    lines = []
    for op, by_runtime in groups.items():
        summaries = {runtime: _group_cells(rows) for runtime, rows in by_runtime.items()}
        if len(runs) > 1 and len({tuple(cells) for cells in summaries.values()}) == 1:
            summaries = {"all": summaries[runs[0].runtime]}
        label = f"{len(by_runtime[runs[0].runtime])} {op}"
        for runtime, cells in summaries.items():
            lines.append([label, runtime, *cells])
            label = ""
    return table(["operators", "runtime", "verdict", "rules", ">introduced", ">max", ">rms"], lines)


def _group_cells(rows: Sequence[ProducedRow]) -> list[str]:
    differences = [row.introduced for row in rows if row.introduced]
    total = Difference(
        sum(d.elements for d in differences),
        sum(d.mismatches for d in differences),
        max((d.max_steps for d in differences), default=0),
    )
    errors = [row.error for row in rows if row.error]
    return [
        max((row.verdict for row in rows), key=lambda verdict: verdict.rank),
        wording.rules(rows),
        _difference(total if differences else None),
        _figure(max(error.max_steps for error in errors)) if errors else "-",
        _figure(max(error.rms_steps for error in errors)) if errors else "-",
    ]


def _operand(first: ProducedRow, runs: Sequence[Run]) -> list[str]:
    rows = [(run, row) for run in runs if isinstance(row := run.operands[first.index], ProducedRow)]
    title = f'{wording.operator(first)} -> "{shorten(first.key, 36)}"'
    header = ["runtime", "verdict", "rule", ">introduced", ">accumulated"]
    lines = wrap(f"{title} {first.dtype} {dimensions(first.shape)}", "", "  ")
    lines += table(
        [*header, ">max", ">mean", ">rms", ">clipped"],
        [[run.runtime, *_row_cells(row)] for run, row in rows],
    )
    for run, row in rows:
        if len(row.rules) > 1 and row.verdict is not Verdict.EXACT:
            lines += wrap(f"{run.runtime}: these samples fit {', '.join(row.rules)}", "  ", "    ")
        for split in row.splits[:1]:
            (loop, leftover), (cut, end) = split.rule.split("+"), split.leftover
            ranges = f"{loop} on {split.axis} 0-{cut - 1}, {leftover} on {cut}-{end - 1}"
            lines += wrap(f"{run.runtime}: {ranges}", "  ", "    ")
    run, row = max(
        rows, key=lambda pair: pair[1].introduced.mismatches if pair[1].introduced else 0
    )
    if worst := _worst_channels(row):
        lines += wrap(f"worst channels on {run.runtime}: {worst}", "  ", "    ")
    return lines


def _row_cells(row: ProducedRow) -> list[str]:
    cells = [
        row.verdict,
        wording.rules([row]),
        _difference(row.introduced),
        _difference(row.accumulated),
    ]
    if not (error := row.error):
        return [*cells, "-", "-", "-", "-"]
    figures = map(_figure, (error.max_steps, error.mean_steps, error.rms_steps))
    return [*cells, *figures, percent(error.clipped)]


def _worst_channels(row: ProducedRow) -> str:
    if len(row.channels) < 2 or not (row.differs or (row.error and row.error.max_steps)):
        return ""
    ranked = sorted(enumerate(row.channels), key=lambda c: (-c[1].mismatches, -c[1].rms_steps))
    return ", ".join(
        f"{index} ({f'{c.mismatches:,} differ' if c.mismatches else f'rms {_figure(c.rms_steps)}'})"
        for index, c in ranked[:3]
    )


def _given(run: Run, everything: bool) -> list[str]:
    """The operands that no operator produces."""
    rows = [row for row in run.operands if not isinstance(row, ProducedRow)]
    shown = rows if everything else [row for row in rows if row.role == "input"][:3]
    header = ["operand", "role", "type", ">range used", ">saturated", ">quant. error"]
    return table(header, [_given_cells(row) for row in shown]) if shown else []


def _given_cells(row: OperandRow) -> list[str]:
    used = saturated = error = "-"
    if row.range and row.range.used is not None and row.range.saturated is not None:
        used, saturated = percent(row.range.used), percent(row.range.saturated)
    elif row.range:
        used = f"{row.range.min:.3g} to {row.range.max:.3g}"
    if row.quantization_error:
        error = f"rms {_figure(row.quantization_error.rms_steps)}"
    return [row.key, row.role, f"{row.dtype} {dimensions(row.shape)}", used, saturated, error]


def _foot(report: Report, runs: Sequence[Run], everything: bool) -> list[str]:
    lines = wrap(_LEGEND)
    builds = dict.fromkeys(" on ".join(filter(None, (run.version, run.machine))) for run in runs)
    if versions := "; ".join(filter(None, builds)):
        lines += wrap(f"Runtime versions: {versions}.")
    for run in runs:
        if run.details:
            details = ", ".join(f"{name} {value}" for name, value in run.details.items())
            lines += wrap(f"{run.runtime}: {details}", "", "  ")
    for note in report.notes if everything else report.notes[:3]:
        lines += wrap(note, "note: ")
    if not everything:
        lines.append(f"--verbose shows all {count(len(runs[0].operands), 'operand')}.")
    for run in report.runs if report.passed else ():
        if row := run.first_difference:
            for command in wording.next_commands(report, run, row):
                lines += ["To see one difference worked out:", *command_lines(command, "  ")]
            break
    return lines


def _difference(figures: Difference | None) -> str:
    if figures is None or not figures.mismatches:
        return "0" if figures else "-"
    largest = "NaN" if figures.non_finite else wording.steps(figures.max_steps)
    return f"{figures.mismatches:,} ({largest})"


def _figure(steps: float) -> str:
    return f"{round(steps, 3) + 0:.3f}" if abs(steps) < 100 else f"{steps:.3g}"

"""The report as plain text: the conclusion first, and short unless `verbose`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from workbench.reports import wording
from workbench.reports.accuracy import sections as accuracy_sections
from workbench.reports.layout import command_lines, sentence, table_of_names, table_with_rules
from workbench.reports.report import Channel, OperandRow, ProducedRow, Report, Run, Verdict
from workbench.reports.rollup import BlockResult, by_block, total, worst_blocks, worst_verdict
from workbench.support.text import (
    WIDTH,
    count,
    dimensions,
    percent,
    printable,
    shorten,
    table,
    width,
    wrap,
)

_SMALL_MODEL = 4
"""Up to this many produced operands, everything is shown."""
_FINDINGS_SHOWN = 4
_OUTPUTS_SHOWN = 2
_BLOCKS_SHOWN = 8
_MESSAGE_LINES = 4
_LONG_TALLY = 14
"""Two longer ones would squeeze the verdict beside them."""
_NAME_WIDTH = WIDTH - 4
_LEGEND = (
    "introduced, accumulated: elements that differ (largest step) on the runtime's own inputs, and "
    "from the model's. max, mean, rms: output minus the ideal value, in steps; perfect rounding "
    "gives 0.5, 0 and 0.289."
)


def render(report: Report, *, verbose: bool = False) -> str:
    runs = report.completed_runs
    sections = [
        _head(report, runs),
        list(_failures(report, verbose)),
        list(_findings(report, verbose)),
    ]
    if report.accuracy:
        sections += accuracy_sections(report.accuracy, verbose=verbose)
    if runs and (verbose or not report.accuracy):
        produced = runs[0].produced if verbose else runs[0].judged
        everything = verbose or len(runs[0].produced) <= _SMALL_MODEL
        outputs = [row for row in produced if row.role == "output"][:_OUTPUTS_SHOWN]
        sections.append(_by_block(report, verbose))
        if len(produced) > _SMALL_MODEL and (verbose or not report.blocks):
            sections.append(_by_operator(runs))
        indexed = [(run, {row.index: row for row in run.produced}) for run in runs]
        sections += [
            _operand([(run, rows[row.index]) for run, rows in indexed if row.index in rows])
            for row in (produced if everything else outputs)
        ]
        sections.append(_given(runs[0], everything))
        sections.append(_foot(report, runs, everything))
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _head(report: Report, runs: Sequence[Run]) -> list[str]:
    lines = sentence(wording.conclusion(report), f"{wording.status(report):6}")
    setting = "; ".join(filter(None, (wording.sampling(report), wording.gate(report))))
    lines += sentence(f"{shorten(report.model.name, 64)}: {setting}", " " * 6)
    rows = [
        [
            run.runtime,
            wording.verdict_counts(run),
            wording.rules(run.produced),
            wording.operator(first) if (first := run.first_difference) else "none",
        ]
        for run in runs
    ]
    if not rows:
        return lines
    header = ["runtime", "verdicts", "rules", "first difference"]
    if sum(max(width(row[column]) + 2 for row in (header, *rows)) for column in range(4)) > WIDTH:
        # The tables further down give the rules.
        header, rows = header[:2] + header[3:], [row[:2] + row[3:] for row in rows]
    return [*lines, "", *table(header, rows)]


def _failures(report: Report, verbose: bool) -> Iterator[str]:
    for run in report.failed_runs:
        yield from sentence(f"{run.runtime} failed:")
        lines = wrap(run.message or "", "  ")
        _, is_apart, last = (run.message or "").rpartition("\n")
        is_advice = is_apart and not last.startswith(" ")  # A quoted log is indented.
        way_out = wrap(last, "  ") if is_advice else []
        if not verbose and len(lines) - len(way_out) > _MESSAGE_LINES + 1:
            lines = [*lines[:_MESSAGE_LINES], "  ... --verbose shows the rest.", *way_out]
        yield from lines


def _findings(report: Report, verbose: bool) -> Iterator[str]:
    for run, fault in report.app_faults:
        yield from sentence(f"app fault on {run.runtime}: {fault.kind}", "", "  ")
        said, _, code = fault.message.partition("\n")
        yield from sentence(said, "  ")
        yield from [f"    {printable(code)}"] * bool(code)
    found = wording.noteworthy(report)
    for run, row in found if verbose else found[:_FINDINGS_SHOWN]:
        where = f'{wording.operator(row)} -> "{shorten(row.key, _NAME_WIDTH)}"'
        yield from sentence(f"{wording.label(row)} on {run.runtime}: {where}", "", "  ")
        yield from sentence(wording.finding(row), "  ")
        for command in wording.next_commands(report, run, row):
            yield from command_lines(command, "    ")
    if not verbose and len(found) > _FINDINGS_SHOWN:
        yield f"... and {len(found) - _FINDINGS_SHOWN} more; --verbose lists them."
    is_unchecked = any(row.verdict is Verdict.UNCHECKED and not row.passed for _, row in found)
    if is_unchecked and not (report.failed_runs or any(r.checked_nothing for r in report.runs)):
        yield "--allow-unchecked lets the gate pass on what could not be checked."
    for name in dict.fromkeys(row.fault for _, row in found if row.fault):
        if name not in report.allowed_faults:
            yield from sentence(f"--allow-fault {name} lets the gate pass on that fault.")


def _by_block(report: Report, verbose: bool) -> list[str]:
    blocks = by_block(report)
    shown = blocks if verbose else worst_blocks(blocks, _BLOCKS_SHOWN)
    rows = []
    for results in shown:
        cells = {result.run.runtime: _block_cells(result) for result in results}
        rows += _group(shorten(results[0].block.name, 24), cells)
    if not rows:
        return []
    header = ["block", "runtime", "verdict", "rules", ">introduced", ">accumulated"]
    lines = table_with_rules(header, rows)
    if hidden := len(blocks) - len(shown):
        lines.append(f"  ... and {count(hidden, 'block')} with no worse verdict.")
    return lines


def _block_cells(result: BlockResult) -> list[str]:
    tallies = map(wording.tally, (result.introduced, result.accumulated))
    return [result.verdict, wording.rules(result.rows), *tallies]


def _by_operator(runs: Sequence[Run]) -> list[str]:
    groups: defaultdict[str, defaultdict[str, list[ProducedRow]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run in runs:
        for row in run.judged:
            groups[row.op][run.runtime].append(row)
    lines = []
    for op, by_runtime in groups.items():
        operators = {row.op_index for rows in by_runtime.values() for row in rows}
        cells = {runtime: _operator_cells(rows) for runtime, rows in by_runtime.items()}
        lines += _group(f"{len(operators)} {op}", cells)
    header = ["operators", "runtime", "verdict", "rules", ">introduced", ">max", ">rms"]
    return table_with_rules(header, lines)


def _group(label: str, cells: dict[str, list[str]]) -> list[list[str]]:
    """A table's lines for one label: one for each runtime, or just one if they all agree."""
    if len(cells) > 1 and len(set(map(tuple, cells.values()))) == 1:
        cells = {"all": next(iter(cells.values()))}
    return [["" if n else label, runtime, *cells[runtime]] for n, runtime in enumerate(cells)]


def _operator_cells(rows: Sequence[ProducedRow]) -> list[str]:
    errors = [row.error for row in rows if row.error]
    return [
        worst_verdict(rows),
        wording.rules(rows),
        wording.tally(total(row.introduced for row in rows)),
        wording.figure(max(error.max_steps for error in errors)) if errors else "-",
        wording.figure(max(error.rms_steps for error in errors)) if errors else "-",
    ]


def _operand(rows: Sequence[tuple[Run, ProducedRow]]) -> list[str]:
    first = rows[0][1]
    title = f'{wording.operator(first)} -> "{shorten(first.key, _NAME_WIDTH)}"'
    header = ["runtime", "verdict", "rules", ">introduced", ">accumulated"]
    lines = sentence(f"{title} {first.dtype} {dimensions(first.shape)}", "", "  ")
    lines += table_with_rules(
        [*header, ">max", ">mean", ">rms", ">clipped"],
        [[run.runtime, *_row_cells(row)] for run, row in rows],
    )
    remarks: defaultdict[str, list[str]] = defaultdict(list)
    for run, row in rows:
        if len(row.rules) > 1 and row.verdict is not Verdict.EXACT:
            remarks[f"these samples fit {', '.join(row.rules)}"].append(run.runtime)
        if row.passed and row.reason and row.verdict is not Verdict.UNCHECKED:
            remarks[row.reason].append(run.runtime)
        if row.splits:
            remarks[wording.split(row.splits[0])].append(run.runtime)
    for remark, runtimes in remarks.items():
        lines += sentence(f"{', '.join(runtimes)}: {remark}", "  ", "    ")
    run, row = max(
        rows, key=lambda pair: pair[1].introduced.mismatches if pair[1].introduced else 0
    )
    if worst := _worst_channels(row):
        lines += sentence(f"worst channels on {run.runtime}: {worst}", "  ", "    ")
    return lines


def _row_cells(row: ProducedRow) -> list[str]:
    introduced, accumulated = map(wording.tally, (row.introduced, row.accumulated))
    if accumulated == introduced and len(introduced) > _LONG_TALLY:
        accumulated = "the same"
    cells = [row.verdict, wording.rules([row]), introduced, accumulated]
    if not (error := row.error):
        return [*cells, "-", "-", "-", "-"]
    figures = map(wording.figure, (error.max_steps, error.mean_steps, error.rms_steps))
    return [*cells, *figures, percent(error.clipped)]


def _worst_channels(row: ProducedRow) -> str:
    if len(row.channels) < 2 or not (row.differs or (row.error and row.error.max_steps)):
        return ""
    ranked = sorted(enumerate(row.channels), key=lambda c: (-c[1].mismatches, -c[1].rms_steps))
    return ", ".join(f"{index} ({_trouble(channel)})" for index, channel in ranked[:3])


def _trouble(channel: Channel) -> str:
    if channel.mismatches:
        return f"{channel.mismatches:,} differ"
    return f"rms {wording.figure(channel.rms_steps)}"


def _given(run: Run, everything: bool) -> list[str]:
    """The operands that no operator produces."""
    rows = [row for row in run.operands if not isinstance(row, ProducedRow)]
    shown = rows if everything else [row for row in rows if row.role == "input"][:3]
    header = ["operand", "role", "type", ">range used", ">saturated", ">quant. error"]
    return table_of_names(header, [_given_cells(row) for row in shown]) if shown else []


def _given_cells(row: OperandRow) -> list[str]:
    used = saturated = error = "-"
    if row.range and row.range.used is not None and row.range.saturated is not None:
        used, saturated = percent(row.range.used), percent(row.range.saturated)
    elif row.range:
        used = f"{row.range.min:.3g} to {row.range.max:.3g}"
    if row.quantization_error:
        error = f"rms {wording.figure(row.quantization_error.rms_steps)}"
    return [row.key, row.role, f"{row.dtype} {dimensions(row.shape)}", used, saturated, error]


def _foot(report: Report, runs: Sequence[Run], everything: bool) -> list[str]:
    lines = wrap(_LEGEND + " A block's accumulated is at its outputs." * bool(report.blocks))
    builds = dict.fromkeys(map(wording.build, runs))
    if versions := "; ".join(filter(None, builds)):
        lines += sentence(f"Runtime versions: {versions}.")
    if not any(wording.coverage(report) in warning for warning in report.warnings):
        lines += sentence(wording.coverage(report))
    for run in runs:
        if run.details:
            details = ", ".join(f"{name} {value}" for name, value in run.details.items())
            lines += sentence(f"{run.runtime}: {details}", "", "  ")
    for note in report.notes if everything else report.notes[:3]:
        lines += sentence(note, "note: ")
    if not everything:
        lines.append(f"--verbose shows all {count(len(runs[0].operands), 'operand')}.")
    for run in report.runs if report.passed else ():
        if row := run.first_difference:
            for command in wording.next_commands(report, run, row):
                lines += ["To see one difference worked out:", *command_lines(command, "  ")]
            break
    if pin := wording.pin_command(report):
        lines += [wording.PIN, *command_lines(pin, "  ")]
    return lines

"""The sentences that every form of a report shares. They hold users' text, not yet escaped."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from kernels_ref.families import family_of
from workbench.inputs.runtime_name import RuntimeName
from workbench.reports.report import (
    GOLDENS,
    SHARED,
    Deviation,
    Difference,
    ProducedRow,
    Report,
    Run,
    Split,
    Verdict,
)
from workbench.support.text import count, percent


def status(report: Report) -> str:
    if report.passed:
        return "WARN" if _alarms(report) else "PASS"
    return "ERROR" if report.failed_runs else "FAIL"


def _alarms(report: Report) -> list[str]:
    """With `--float`, a model that runs rightly may still have lost its accuracy."""
    from workbench.reports.accuracy import alarm

    return [text] if report.accuracy and (text := alarm(report.accuracy)) else []


def conclusion(report: Report, quote: Callable[[str], str] = str) -> str:
    """`quote` marks users' text, such as the runtimes' names."""
    remarks = [*_allowances(report, quote), *deviations(report, quote)]
    troubles = [*map(quote, report.shortfalls), *_troubles(report, quote)]
    verdict = troubles or [_all_is_well(report, quote, remarks)]
    return " ".join([*_alarms(report), *verdict, *remarks])


def _troubles(report: Report, quote: Callable[[str], str]) -> Iterator[str]:
    rows = [row for run in report.runs for row in run.judged]
    completed = {run.runtime for run in report.runs if run.status == "ok"}
    for in_part, outcome in ((False, "did not run"), (True, "failed in part")):
        names = [r.runtime for r in report.failed_runs if (r.runtime in completed) is in_part]
        if names:
            yield f"{', '.join(map(quote, names))} {outcome}."
    if kinds := dict.fromkeys(quote(fault.kind) for _, fault in report.app_faults):
        yield f"The app around the model is at fault: {', '.join(kinds)}."
    verdicts = Counter(row.verdict for row in rows)
    if number := verdicts[Verdict.UNEXPLAINED]:
        yield f"No known arithmetic explains {count(number, 'result')}."
    faulty = [row for row in rows if row.fault not in (None, *report.allowed_faults)]
    for name, number in Counter(row.fault or "" for row in faulty).items():
        if name == SHARED:
            yield f"Both sides share {count(number, 'result')} that no known arithmetic explains."
        else:
            yield f"The known fault {quote(name)} shows in {count(number, 'result')}."
    measured = sum(row.verdict is Verdict.UNCHECKED and is_measured(row) for row in rows)
    if measured:
        yield f"No known arithmetic gives {count(measured, 'result')}, though rounding could."
    if number := verdicts[Verdict.UNCHECKED] - measured:
        yield f"{count(number, 'result')} could not be checked."
    if names := [quote(run.runtime) for run in report.runs if run.checked_nothing]:
        yield f"Nothing was checked on {', '.join(names)}, so it cannot pass."
    checked = (row for row in rows if row.verdict.rank < Verdict.UNCHECKED.rank)
    if number := sum(not row.passed for row in checked) - len(faulty):
        yield f"Exact was required, and {count(number, 'result')} fell short of it."


def _all_is_well(report: Report, quote: Callable[[str], str], remarks: list[str]) -> str:
    rows = [row for run in report.runs for row in run.judged]
    baseline = quote(report.against.runtime) if report.against else "the reference kernels"
    if not report.passed:
        return "The gate failed."
    if not rows:
        return "The model has no operator to check."
    hides = any(row.judged_at for run in report.runs for row in run.produced)
    subject = "Every result that was shown" if hides else "Every operator"
    if within := [row for row in rows if row.verdict is Verdict.WITHIN]:
        ways = dict.fromkeys(map(_within, within))
        return f"{subject} is bit-exact under a named rule, or {', or '.join(ways)}."
    if all(row.verdict is Verdict.EXACT for row in rows):
        return f"{subject} is bit-identical to {baseline}."
    if remarks or hides:
        return f"{subject} is bit-exact under a known arithmetic."
    return f"Every bit is explained: all differences from {baseline} are rounding."


def _within(row: ProducedRow) -> str:
    if not row.rules:
        return "inside the tolerance"
    if row.span:
        return "as close as float rounding allows"
    return "inside its float error bound" if row.is_float else "correctly rounded except near ties"


def _allowances(report: Report, quote: Callable[[str], str]) -> Iterator[str]:
    shown = Counter(row.fault for run in report.runs for row in run.judged)
    for name in dict.fromkeys(report.allowed_faults):
        if shown[name]:
            yield f"The allowed fault {quote(name)} shows in {count(shown[name], 'result')}."


def deviations(report: Report, quote: Callable[[str], str] = str) -> Iterator[str]:
    """Of the results that are far from their ideal value and yet accounted for, the worst."""
    found = [
        (row.deviation, row, run.runtime)
        for run in report.runs
        for row in run.produced
        if row.deviation and row.verdict is not Verdict.UNEXPLAINED
    ]
    for are_booleans in (False, True):
        if not (group := [x for x in found if (x[1].dtype == "bool") is are_booleans]):
            continue
        worst, row, _ = max(group, key=lambda x: (x[0].max_steps, x[0].elements))
        names = [quote(name) for x, other, name in group if (x, other.index) == (worst, row.index)]
        text = f"On {', '.join(names)}, {quote(operator(row))} {_how_far(worst, row)}"
        yield f"{text} ({quote(worst.arithmetic)})." if worst.arithmetic else f"{text}."
        if more := len(group) - len(names):
            also = "wrong in places" if are_booleans else "more than a step from it"
            yield f"{count(more, 'other result')} {'is' if more == 1 else 'are'} also {also}."


def _how_far(deviation: Deviation, row: ProducedRow) -> str:
    if row.dtype != "bool":
        size = deviation.max_steps
        return f"is up to {steps(round(size, 2 * (size < 10)))} steps from the ideal value"
    text = f"is wrong about the real values in {count(deviation.elements, 'element')}"
    known = row.introduced
    return f"{text} ({percent(deviation.elements / known.elements)})" if known else text


def is_measured(row: ProducedRow) -> bool:
    """Whether it ends a span that was held to the reach of rounding."""
    return row.span is not None and row.span.sample is not None


def gate(report: Report) -> str:
    """What the gate let through beyond the default."""
    tolerances = [f"tolerance {', '.join(report.tolerances)}"] * bool(report.tolerances)
    allowed = [*["unchecked"] * report.allow_unchecked, *report.allowed_faults]
    return "; ".join([*tolerances, *[f"allowing {', '.join(allowed)}"] * bool(allowed)])


def sampling(report: Report) -> str:
    source = "from files" if report.seed is None else f"seed {report.seed}"
    return f"{count(report.samples, 'sample')}, {source}"


def coverage(report: Report) -> str:
    """Empty if the samples moved every channel."""
    if not (figures := report.coverage) or not figures.constant:
        return ""
    text = f"The samples left {figures.constant:,} of the layers' {figures.channels:,} channels"
    return f"{text} constant" + (
        f"; no input can move {figures.dead:,} of those." if figures.dead else "."
    )


def verdict_counts(run: Run) -> str:
    verdicts, hidden = (
        Counter(row.verdict for row in run.judged),
        len(run.produced) - len(run.judged),
    )
    counts = [f"{verdicts[verdict]} {verdict}" for verdict in Verdict if verdicts[verdict]]
    return ", ".join(counts + [f"{hidden} not shown"] * bool(hidden))


def rules(rows: Iterable[ProducedRow]) -> str:
    """The fewest rules that cover these operands, most used first.

    Rules that the samples cannot tell apart are joined by "/".
    """
    rows = list(rows)
    choices = [row.rules for row in rows if row.rules and row.verdict is not Verdict.EXACT]
    if not choices:
        return next((row.rules[0] for row in rows if row.rules), "-")
    chosen = []
    while choices:
        best = Counter(rule for fits in choices for rule in fits).most_common(1)[0][0]
        covered = [fits for fits in choices if best in fits]
        chosen.append("/".join(r for r in covered[0] if all(r in fits for fits in covered)))
        choices = [fits for fits in choices if best not in fits]
    return ", ".join(chosen)


def operator(row: ProducedRow) -> str:
    return f"operator {row.op_index} {row.op}"


def steps(number: float) -> str:
    return f"{number:.0f}" if number == int(number) and abs(number) < 1e5 else f"{number:.3g}"


def figure(number: float) -> str:
    """An error in steps."""
    return f"{round(number, 3) + 0:.3f}" if abs(number) < 100 else f"{number:.3g}"


def tally(figures: Difference | None) -> str:
    """For a table: how many elements differ, and by how many steps at most."""
    if figures is None or not figures.mismatches:
        return "0" if figures else "-"
    return f"{figures.mismatches:,} ({'NaN' if figures.non_finite else steps(figures.max_steps)})"


def difference(figures: Difference) -> str:
    if not figures.mismatches:
        return f"all {figures.elements:,} elements are identical"
    text = f"{figures.mismatches:,} of {count(figures.elements, 'element')} differ"
    if figures.largest:
        share = f" ({_share(figures.largest / figures.peak)} of its peak)" if figures.peak else ""
        text += f", by up to {figures.largest:.3g}{share}"
    elif figures.max_steps:
        text += f", by up to {steps(figures.max_steps)} step{'s' * (figures.max_steps != 1)}"
    return text + (f", {figures.non_finite:,} with NaN or infinity" if figures.non_finite else "")


def _share(share: float) -> str:
    return f"{100 * share:.{2 + (share >= 0.995)}g}%"


def split(ranges: Split) -> str:
    parts = zip(ranges.rule.split("+"), (ranges.loop, ranges.leftover), strict=False)
    return ", ".join(
        f"{rule} on {ranges.axis} {span[0]}-{span[-1] - 1}" for rule, span in parts if span
    )


def build(run: Run) -> str:
    return " on ".join(filter(None, (run.version, run.machine)))


def noteworthy(report: Report) -> list[tuple[Run, ProducedRow]]:
    """The operands that fail the gate or were not checked: the worst first, then the earliest."""
    found = [
        (run, row)
        for run in report.runs
        for row in run.judged
        if not row.passed or row.verdict is Verdict.UNCHECKED
    ]
    return sorted(found, key=lambda pair: (-_gravity(pair[1]), pair[1].op_index))


def _gravity(row: ProducedRow) -> int:
    return (Verdict.UNEXPLAINED if row.fault else row.verdict).rank


def finding(row: ProducedRow) -> str:
    """What is wrong with an operand that fails the gate or was not checked."""
    parts = [difference(row.introduced)] if row.introduced and row.introduced.mismatches else []
    if row.rules:
        parts.append(f"reproduced by {', '.join(row.rules)}")
    if row.judged_at:
        return f'it was not shown, and was judged as part of "{row.judged_at}"'
    return "; ".join([*parts, *([row.reason] if row.reason else [])])


def label(row: ProducedRow) -> str:
    """What kind of finding it is."""
    return f"fault {row.fault}" if row.fault else row.verdict


def next_commands(report: Report, run: Run, row: ProducedRow) -> list[str]:
    """The commands that answer: why this number, what do I send, could I have known?"""
    if not report.arguments:
        return []
    target, *options = _arguments(report)
    if row.span and row.introduced:
        return [] if run.app_faults or row.fault else [_bisect(report, run)]
    if row.verdict is Verdict.UNCHECKED or (row.op == "CUSTOM" and not row.rules):
        return [shlex.join(["workbench", "inspect", target])]
    operand = row.key if row.key.isprintable() and len(row.key) <= 24 else f"#{row.index}"
    runtime = _culprit(report, run, row).runtime
    about = [target, f"--operand={operand}", f"--runtime={runtime}", *options]
    about += _borrowed_inputs(report) if RuntimeName.parse(runtime).engine != "dump" else []
    commands = [["explain", *about]]
    if row.verdict is Verdict.UNEXPLAINED:
        plugins = (option for option in options if option.startswith("--plugin="))
        commands += [["extract", *about, "-o", "repro"], ["lint", target, *plugins]]
    return [shlex.join(["workbench", *command]) for command in commands]


PIN = "These differences are rounding, and they reach the outputs. To get one answer everywhere:"


def pin_command(report: Report) -> str | None:
    """If the rounding of integers, and nothing worse, changes an output."""
    rows = [row for run in report.runs for row in run.judged]
    if not (report.passed and report.arguments) or any(row.fault for row in rows):
        return None
    rounds = any(row.verdict is Verdict.EXPLAINED and not row.is_float for row in rows)
    reaches = (
        row.accumulated.mismatches for row in rows if row.role == "output" and row.accumulated
    )
    if not (rounds and any(reaches)) or any(family_of(row.rules[0]) for row in rows if row.rules):
        return None
    pinned = f"--output={report.model.name}_pinned.tflite"
    return shlex.join(["workbench", "pin", *_arguments(report), pinned])


def _bisect(report: Report, run: Run) -> str:
    """Only a run of a shorter model can tell which operator of a span is wrong."""
    name = RuntimeName.parse(run.runtime)
    how = ["--by-hand=cuts"] if name.engine == "dump" else [f"--runtime={run.runtime}"]
    return shlex.join(["workbench", "bisect", *_arguments(report), *how, *_borrowed_inputs(report)])


def _arguments(report: Report) -> list[str]:
    target, *options = report.arguments
    return [f"./{target}" if target.startswith("-") else target, *options]


def _culprit(report: Report, run: Run, row: ProducedRow) -> Run:
    """Of two runs that differ, it may be the other one that no rule fits."""
    other = report.against
    is_theirs = other and (row.reason or "").startswith(f"on {other.runtime}: ")
    return other if other and is_theirs and other.runtime != GOLDENS else run


def _borrowed_inputs(report: Report) -> list[str]:
    """Beside a dump, a runtime ran on the dump's samples. Alone, it would draw others."""
    if any(x.startswith("--input=") for x in report.arguments):
        return []
    names = (RuntimeName.parse(run.runtime) for run in report.completed_runs)
    return [f"--input={name.argument}" for name in names if name.engine == "dump"][:1]

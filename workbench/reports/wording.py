"""The sentences that every form of a report shares. They hold users' text, not yet escaped."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable

from workbench.reports.report import GOLDENS, Difference, ProducedRow, Report, Run, Split, Verdict
from workbench.support.text import count


def status(report: Report) -> str:
    return "PASS" if report.passed else "ERROR" if report.failed_runs else "FAIL"


def conclusion(report: Report, quote: Callable[[str], str] = str) -> str:
    """`quote` marks the runtimes' names."""
    rows = [row for run in report.runs for row in run.produced]
    verdicts = Counter(row.verdict for row in rows)
    failing = Counter(row.verdict for row in rows if not row.passed)
    baseline = quote(report.against.runtime) if report.against else "the reference kernels"
    sentences = []
    completed = {run.runtime for run in report.runs if run.status == "ok"}
    for in_part, outcome in ((False, "did not run"), (True, "failed in part")):
        names = [r.runtime for r in report.failed_runs if (r.runtime in completed) is in_part]
        if names:
            sentences.append(f"{', '.join(map(quote, names))} {outcome}.")
    if kinds := dict.fromkeys(quote(fault.kind) for _, fault in report.app_faults):
        sentences.append(f"The app around the model is at fault: {', '.join(kinds)}.")
    if number := failing.pop(Verdict.UNEXPLAINED, 0):
        sentences.append(f"No known arithmetic explains {count(number, 'result')}.")
    if number := verdicts[Verdict.UNCHECKED]:
        sentences.append(f"{count(number, 'result')} could not be checked.")
        del failing[Verdict.UNCHECKED]
    if number := failing.total():
        sentences.append(f"Exact was required, and {count(number, 'result')} fell short of it.")
    if sentences:
        return " ".join(sentences)
    if not report.passed:
        return "The gate failed."
    if not rows:
        return "The model has no operator to check."
    if verdicts[Verdict.WITHIN]:
        tolerated = any(row.verdict is Verdict.WITHIN and not row.rules for row in rows)
        bound = "the tolerance" if tolerated else "its float error bound"
        return f"Every operator is bit-exact under a named rule, or inside {bound}."
    if verdicts[Verdict.EXPLAINED]:
        return f"Every bit is explained: all differences from {baseline} are rounding."
    return f"Every operator is bit-identical to {baseline}."


def sampling(report: Report) -> str:
    source = "from files" if report.seed is None else f"seed {report.seed}"
    return f"{count(report.samples, 'sample')}, {source}"


def verdict_counts(run: Run) -> str:
    verdicts = Counter(row.verdict for row in run.produced)
    return ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in Verdict if verdicts[verdict])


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
    if figures.max_steps:
        text += f", by up to {steps(figures.max_steps)} step{'s' * (figures.max_steps != 1)}"
    return text + (f", {figures.non_finite:,} with NaN or infinity" if figures.non_finite else "")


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
        for row in run.produced
        if not row.passed or row.verdict is Verdict.UNCHECKED
    ]
    return sorted(found, key=lambda pair: (-pair[1].verdict.rank, pair[1].op_index))


def finding(row: ProducedRow) -> str:
    """What is wrong with an operand that fails the gate or was not checked."""
    parts = [difference(row.introduced)] if row.introduced and row.introduced.mismatches else []
    if row.rules:
        parts.append(f"reproduced by {', '.join(row.rules)}")
    return "; ".join([*parts, *([row.reason] if row.reason else [])])


def next_commands(report: Report, run: Run, row: ProducedRow) -> list[str]:
    """The commands that answer: why this number, what do I send, could I have known?"""
    if not report.arguments:
        return []
    target, *options = report.arguments
    target = f"./{target}" if target.startswith("-") else target
    if row.verdict is Verdict.UNCHECKED or (row.op == "CUSTOM" and not row.rules):
        return [shlex.join(["workbench", "inspect", target])]
    operand = row.key if row.key.isprintable() and len(row.key) <= 24 else f"#{row.index}"
    runtime = _culprit(report, run, row).runtime
    about = [target, f"--operand={operand}", f"--runtime={runtime}", *options]
    about += _borrowed_inputs(report, runtime)
    commands = [["explain", *about]]
    if row.verdict is Verdict.UNEXPLAINED:
        commands += [["extract", *about, "-o", "repro"], ["lint", target]]
    return [shlex.join(["workbench", *command]) for command in commands]


def _culprit(report: Report, run: Run, row: ProducedRow) -> Run:
    """Of two runs that differ, it may be the other one that no rule fits."""
    other = report.against
    is_theirs = other and (row.reason or "").startswith(f"on {other.runtime}: ")
    return other if other and is_theirs and other.runtime != GOLDENS else run


def _borrowed_inputs(report: Report, runtime: str) -> list[str]:
    """Beside a dump, a runtime ran on the dump's samples. Alone, it would draw others."""
    if runtime.startswith("dump:") or any(x.startswith("--input=") for x in report.arguments):
        return []
    dumps = (run.runtime for run in report.completed_runs if run.runtime.startswith("dump:"))
    return [f"--input={dump.removeprefix('dump:')}" for dump in dumps][:1]

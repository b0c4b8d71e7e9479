"""A pin report as plain text."""

from workbench.commands.pin.report import Cost, Difference, PinReport
from workbench.pinning.wording import place, proof_lines, section
from workbench.support.text import count, table, wrap


def render(report: PinReport, output: str, *, verbose: bool) -> list[str]:
    lines = proof_lines(report.proof, verbose=verbose)
    if report.proof.proved and not report.passed:
        lines[0] = "FAIL  Every operator is proved, but the runtimes below do not bear that out."
    changes = [f"{place(change)} {change.description}" for change in report.changes]
    lines += section("Rewritten:", changes, verbose=verbose)
    if report.added_operators:
        lines += wrap(f"New operator types: {', '.join(report.added_operators)}.", "  ")
    growth = report.size_after / report.size_before - 1
    size = f"{output}: {count(report.size_after, 'byte')} ({growth:+.1%})"
    kept = "unchanged" if report.model == report.pinned else "same inputs and outputs"
    return [*lines, *_cost(report.cost), "", *wrap(f"{size}, {kept}.")]


def _cost(cost: Cost) -> list[str]:
    samples = count(cost.samples, "random sample" if cost.generated else "sample")
    lines = [""]
    for output in cost.outputs:
        between = " vs ".join(cost.runtimes) if len(cost.runtimes) == 2 else "between runtimes"
        pairs = (
            (f"original, {between}", output.before),
            (f"pinned, {between}", output.after),
            (f"pinned vs original, on {cost.runtimes[0]}", output.error),
        )
        unit = f" ({output.unit})" if output.unit else ""
        header = ["", ">differing", f">largest{unit}", ">RMS", ">other top-1"]
        rows = [[label, *_figures(found)] for label, found in pairs if found]
        lines += wrap(f'"{output.name}", {count(output.elements, "element")} in {samples}:')
        lines += table(header[: len(rows[0])], rows)
    if cost.generated and cost.outputs:
        lines.append("  Random samples misjudge the error: give your own with --input.")
    for reason in cost.failures:
        lines += wrap(reason, "ERROR  ")
    for reason in cost.unchecked:
        lines += wrap(reason, "unchecked  ")
    return lines


def _figures(difference: Difference) -> list[str]:
    top1 = [] if difference.top1 is None else [f"{difference.top1:,}"]
    return [f"{difference.elements:,}", f"{difference.largest:.5g}", f"{difference.rms:.3g}", *top1]

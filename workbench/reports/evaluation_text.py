"""An evaluation for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from workbench.reports.accuracy import decibels
from workbench.reports.evaluation import Disagreement, Evaluation, Scores
from workbench.reports.layout import sentence
from workbench.support.text import count, percent, shorten, table, wrap

_SAMPLES_SHOWN = 6
_WEAKEST_SHOWN = 3


def render(found: Evaluation, *, verbose: bool = False) -> list[str]:
    head = f"{found.model}: {count(found.samples, 'sample')}"
    head += f", {found.classes:,} classes" if found.classes else ", no classes"
    rows = {run.runtime: run for run in found.runs}
    if found.float_run:
        head += f", against the float model {found.float_model}"
        rows["float model"] = found.float_run
    sections = [
        sentence(head),
        scores_table("runtime", rows),
        *(
            [*sentence(f"{run.runtime} failed:"), *wrap(run.error or "", "  ")]
            for run in found.failed_runs
        ),
        list(_weakest(found.runs[0])),
        list(_disagreements(found, verbose)),
        list(conclusion(found.required, found.shortfalls, len(found.failed_runs), "Every runtime")),
    ]
    return [line for section in sections if section for line in (*section, "")][:-1]


def scores_table(heading: str, rows: Mapping[str, Scores]) -> list[str]:
    """Only the columns that have figures."""
    cells = [[name, *score_cells(run)] for name, run in rows.items()]
    cells = [row for row in cells if any(row[1:])]
    header = [heading, ">top-1", "95% interval", ">top-5", "95% interval"]
    header += [">agreement", "95% interval", ">signal to noise"]
    kept = [at for at in range(len(header)) if any(row[at] for row in cells)]
    body = [[row[at] for at in kept] for row in cells]
    return table([header[at] for at in kept], body) if len(kept) > 1 else []


def samples_table(samples: Sequence[Disagreement], verbose: bool) -> Iterator[str]:
    shown = samples[: None if verbose else _SAMPLES_SHOWN]
    has_labels = shown[0].label is not None
    header = ["sample", *[">label"] * has_labels, *(f">{name}" for name in shown[0].classes)]
    cells = [
        [
            f"{each.sample} {shorten(PurePath(each.file).name, 32) if each.file else ''}",
            *map(str, [*[each.label] * has_labels, *each.classes.values()]),
        ]
        for each in shown
    ]
    yield from table(header, cells)
    if hidden := len(samples) - len(shown):
        yield f"  ... and {hidden:,} more; --verbose lists them."


def conclusion(required: list[str], shortfalls: list[str], failed: int, who: str) -> Iterator[str]:
    for shortfall in shortfalls:
        yield from sentence(shortfall, "FAIL  ")
    if failed:
        yield f"ERROR {count(failed, 'run')} failed."
    elif required and not shortfalls:
        yield from sentence(f"{who} has {' and '.join(required)}.", "PASS  ")


def score_cells(run: Scores) -> Iterator[str]:
    """Top-1, top-5 and agreement, each with its interval, and the worst output's figure in dB."""
    shares = run.top1, run.top5, run.agreement
    intervals = run.top1_interval, run.top5_interval, run.agreement_interval
    for share, interval in zip(shares, intervals, strict=True):
        yield "" if share is None else percent(share)
        yield " to ".join(f"{100 * end:.1f}" for end in interval or ())
    noises = [output.noise for output in run.outputs]
    worst = min(noises, key=lambda noise: float(decibels(noise)), default=None)
    has_nan = any(noise.non_finite for noise in noises)
    yield "NaN" if has_nan else f"{decibels(worst)} dB" if worst else ""


def _weakest(run: Scores) -> Iterator[str]:
    ranked = sorted((x, at) for at, x in enumerate(run.top1_by_class) if x is not None and x < 1)
    if weakest := [f"{at} ({percent(share)})" for share, at in ranked[:_WEAKEST_SHOWN]]:
        yield from sentence(f"The weakest classes on {run.runtime}: {', '.join(weakest)}.")


def _disagreements(found: Evaluation, verbose: bool) -> Iterator[str]:
    if found.disagreements:
        yield f"The runtimes disagree on {count(len(found.disagreements), 'sample')}:"
        yield from samples_table(found.disagreements, verbose)
    elif found.decisions == 1 and sum(not run.error for run in found.runs) > 1:
        yield "The runtimes agree on every sample."

"""The figures that the page's script plots, thinned so that a large model makes a small page."""

from collections.abc import Sequence
from math import ceil, prod
from typing import Any

from workbench.reports import wording
from workbench.reports.report import Channel, Difference, MismatchMap, ProducedRow, Report, Run
from workbench.reports.rollup import block_of_operator
from workbench.support.text import dimensions, percent, printable

Data = dict[str, Any]

_BARS_ON_PAGE = 36_000
"""Shared among all per-channel plots. Where it runs short, one bar stands for several channels."""
_FEWEST_BARS, _MOST_BARS = 8, 256


def columns(report: Report) -> dict[int, ProducedRow]:
    """The produced operands by index, in the order of execution."""
    rows = (row for run in report.completed_runs for row in run.produced)
    return {row.index: row for row in sorted(rows, key=lambda row: row.op_index)}


def plot_data(report: Report) -> Data:
    operands, blocks, runs = columns(report), block_of_operator(report), report.completed_runs
    bars = _BARS_ON_PAGE // max(1, len(operands) * len(runs))
    bars = min(max(bars, _FEWEST_BARS), _MOST_BARS)
    return {
        "operands": [
            {
                "index": row.index,
                "at": row.op_index,
                "op": printable(row.op),
                "name": printable(row.key),
                "type": printable(f"{row.dtype} {dimensions(row.shape)}"),
                "block": printable(blocks.get(row.op_index, "")),
            }
            for row in operands.values()
        ],
        "runs": [_run(report, run, list(operands), bars) for run in runs],
        "start": _most_telling(report, list(operands)),
    }


def _most_telling(report: Report, indices: list[int]) -> int:
    """The column to open with: the worst finding, or else the most introduced mismatches."""
    rows = [row for _, row in wording.noteworthy(report)][:1] or sorted(
        (row for run in report.completed_runs for row in run.produced),
        key=lambda row: (-(row.introduced.mismatches if row.introduced else 0), -row.op_index),
    )
    return next((indices.index(row.index) for row in rows if row.index in indices), 0)


def _run(report: Report, run: Run, indices: list[int], bars: int) -> Data:
    results = {row.index: _result(report, run, row, bars) for row in run.produced}
    return {"name": printable(run.runtime), "results": [results.get(index) for index in indices]}


def _result(report: Report, run: Run, row: ProducedRow, bars: int) -> Data:
    facts = {
        "rules": ", ".join(row.rules),
        "split": row.splits and wording.split(row.splits[0]),
        "cause": row.cause,
        "reason": row.reason,
        "introduced": _share(row.introduced),
        "accumulated": _share(row.accumulated),
        "worst at": row.worst and f"{dimensions(row.worst.index)}, sample {row.worst.sample}",
        "clipped": row.error and percent(row.error.clipped),
        "delegated": row.delegated and "yes",
    }
    commands = wording.next_commands(report, run, row) if row.differs else []
    result = {
        "verdict": row.verdict,
        "facts": {name: printable(text) for name, text in facts.items() if text},
        "command": commands and printable(commands[0]),
        "introduced": _height(row.introduced),
        "accumulated": _height(row.accumulated),
        "channels": _channels(row.channels, bars),
        "histogram": row.histogram and vars(row.histogram),
        "map": row.mismatch_map and _map(row.mismatch_map, row.shape),
    }
    return {name: value for name, value in result.items() if value}


def _share(figures: Difference | None) -> str | None:
    if not (figures and figures.mismatches):
        return "none" if figures else None
    largest = "NaN" if figures.non_finite else wording.steps(figures.max_steps)
    return f"{figures.mismatches:,} of {figures.elements:,}, by ≤ {largest}"


def _height(figures: Difference | None) -> Data | None:
    if figures is None:
        return None
    share = figures.mismatches / max(figures.elements, 1)
    return {"share": _short(share), "steps": _short(figures.max_steps)}


def _channels(channels: Sequence[Channel], bars: int) -> Data | None:
    if not channels:
        return None
    size = ceil(len(channels) / bars)
    groups = [channels[start : start + size] for start in range(0, len(channels), size)]
    # A bar shows the worst of its channels, so that thinning never hides an outlier.
    series: dict[str, list[float]] = {
        "max": [max(channel.max_steps for channel in group) for group in groups],
        "rms": [max(channel.rms_steps for channel in group) for group in groups],
        "mean": [max((channel.mean_steps for channel in group), key=abs) for group in groups],
        "mismatches": [max(channel.mismatches for channel in group) for group in groups],
    }
    kept = {name: list(map(_short, values)) for name, values in series.items() if any(values)}
    return {"count": len(channels), "size": size, **kept}


def _map(found: MismatchMap, shape: Sequence[int]) -> Data:
    """With the size of the plane that it covers, since its cells are not all equally large."""
    is_image = found.rows == "height" and len(shape) == 4
    height, width = shape[1:3] if is_image else (prod(shape[:-1]), prod(shape[-1:]))
    axes = {"rows": printable(found.rows), "columns": printable(found.columns)}
    return {**axes, "height": height, "width": width, "counts": found.counts}


def _short(number: float) -> float:
    """Three significant digits, which is finer than any plot. Counts stay as they are."""
    if isinstance(number, int) or abs(number) > 1e300:
        return number
    return float(f"{number:.3g}") or 0

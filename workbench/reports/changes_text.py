"""Two models' differences for the terminal: the largest few of each kind."""

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from workbench.reports.accuracy import decibels
from workbench.reports.changes import Change, Comparison, Drift, Kind
from workbench.reports.evaluation_text import conclusion, samples_table, scores_table
from workbench.reports.layout import sentence
from workbench.support.text import count, shorten, wrap

_CHANGES_SHOWN = 3


def render(found: Comparison, *, verbose: bool = False) -> list[str]:
    sections = [
        [*sentence(f"{found.old.name} -> {found.new.name}"), *_changes(found, verbose)],
        list(_predictions(found, verbose)),
        [line for error in found.errors for line in wrap(error)],
        list(conclusion(found.required, found.shortfalls, len(found.errors), "The new model")),
    ]
    return [line for section in sections if section for line in (*section, "")][:-1]


def _changes(found: Comparison, verbose: bool) -> Iterator[str]:
    if found.old.sha256 == found.new.sha256:
        yield "The files are identical."
        return
    kinds = {kind: [c for c in found.changes if c.kind == kind] for kind in get_args(Kind)}
    for kind, changes in kinds.items():
        is_cut = not verbose and len(changes) > _CHANGES_SHOWN
        if changes:
            yield f"{kind}: {count(len(changes), 'change')}{', of which the largest:' * is_cut}"
        largest = sorted(changes, key=lambda change: -change.size)[:_CHANGES_SHOWN]
        for change in largest if is_cut else changes:
            yield from sentence(_place(change) + change.message, "  ", "    ")
    if same := [kind for kind, changes in kinds.items() if not changes]:
        is_partial = bool(kinds["operator"]) and not (kinds["weights"] and kinds["quantization"])
        yield f"unchanged{', as far as operators pair' * is_partial}: {', '.join(same)}"
    sizes = {"file_bytes": "file bytes", "arena_bytes": "arena bytes", "macs": "MACs"}
    figures = (
        f"{new:,} {unit}" + (f" ({new - old:+,})" if new != old else "")
        for name, unit in sizes.items()
        for old, new in [(getattr(found.old, name), getattr(found.new, name))]
    )
    yield from sentence(f"footprint: {', '.join(figures)}", "", "  ")


def _place(change: Change) -> str:
    parts = [f"subgraph {change.subgraph}"] * bool(change.subgraph)
    parts += [f"{change.op_index} {change.op}"] if change.op else []
    parts += [f'"{shorten(change.operand, 24)}"'] if change.operand else []
    return f"{' '.join(parts)}: " if parts else ""


def _predictions(found: Comparison, verbose: bool) -> Iterator[str]:
    old, new = found.old.scores, found.new.scores
    if not (old and new) or found.errors:
        return
    yield from sentence(f"On {count(found.samples, 'sample')}, with {new.runtime}:")
    yield from scores_table("", {"old": old, "new": new} if old.top1 is not None else {"new": new})
    if samples := found.disagreements:
        lost, won = (sum(s.classes[side] == s.label for s in samples) for side in ("old", "new"))
        tally = f": {lost:,} became wrong, and {won:,} right" * (old.top1 is not None)
        yield f"The class of {count(len(samples), 'sample')} changed{tally}."
        yield from samples_table(samples, verbose) if verbose else ()
    if first := found.first_departure:
        yield from sentence(f"The first operand that departs is {_drift(first)}.", "", "  ")
        if steepest := _steepest(found.drift):
            yield from sentence(f"The difference grows most at {_drift(steepest)}.", "", "  ")
    elif found.drift:
        yield f"No operand departs on the {count(found.drift_samples, 'sample')} traced."


def _steepest(drift: list[Drift]) -> Drift | None:
    """The operand that falls furthest below the worst before it, if it doubles the difference."""
    figures = [(each, each.noise.snr_db) for each in drift if each.noise.snr_db is not None]
    worst = accumulate((snr for _, snr in figures), min)
    falls = [(least - snr, each) for least, (each, snr) in zip(worst, figures[1:], strict=False)]
    fall, steepest = max(falls, key=lambda pair: pair[0], default=(0, None))
    return steepest if fall >= 6 else None


def _drift(drift: Drift) -> str:
    maker = f"{drift.op_index} {drift.op}" if drift.op else "the input"
    return f'{maker} "{shorten(drift.key, 32)}": {decibels(drift.noise)} dB'

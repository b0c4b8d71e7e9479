"""One self-contained page. Its text and tables are rendered here; its script draws the plots."""

import base64
import hashlib
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup, escape

from workbench import __version__
from workbench.reports import accuracy, rollup, wording
from workbench.reports.plot_data import columns, plot_data
from workbench.reports.report import ProducedRow, Report, Run, Verdict
from workbench.support import text


def render(report: Report) -> str:
    style = _asset("page.css")
    script = "\n".join(map(_asset, ("drawing.js", "plots.js", "page.js")))
    runs = report.completed_runs
    results = [(run, row) for run in runs for row in run.produced]
    given = [row for run in runs[:1] for row in run.operands if not isinstance(row, ProducedRow)]
    keys = {row.index: row.key for run in runs for row in run.operands}
    return _template().render(
        report=report,
        runs=runs,
        results=sorted(results, key=lambda pair: pair[1].op_index),
        given=given,
        column_of={index: column for column, index in enumerate(columns(report))},
        blocks=rollup.by_block(report),
        block_of=rollup.block_of_operand(report),
        keys=lambda indices: ", ".join(keys.get(index, f"#{index}") for index in indices),
        data=plot_data(report),
        verdict_counts=_verdict_counts,
        accuracy=accuracy,
        wording=wording,
        text=text,
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        # The browser itself then holds the page to loading nothing and running only our script.
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["lines"] = lambda message: escape(text.printable(message, keep="\n"))
    return environment.from_string(_asset("page.html"))


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _digest(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _printable(value: Any) -> Any:
    """Escaping leaves control characters and changes of direction; this spells them out."""
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return text.printable(value) if is_plain else value


def _verdict_counts(run: Run) -> list[tuple[Verdict, int]]:
    counts = Counter(row.verdict for row in run.produced)
    return [(verdict, counts[verdict]) for verdict in Verdict if counts[verdict]]

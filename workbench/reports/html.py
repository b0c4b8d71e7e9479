"""Self-contained pages, one template for each command. Only `diff`'s plots need the script."""

import base64
import hashlib
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from workbench import __version__
from workbench.reports import accuracy, charts, rollup, wording
from workbench.reports.legend import rules_named
from workbench.reports.plot_data import columns, plot_data
from workbench.reports.report import ProducedRow, Report, Run, Verdict
from workbench.support import text


def page(template: str, report: object, scripts: tuple[str, ...] = (), **context: Any) -> str:
    """`template` is a command's name, and `report` is what it writes as JSON."""
    style, script = _asset("page.css"), "\n".join(map(_asset, ("common.js", *scripts)))
    # The browser itself then holds the page to loading nothing and running only our script.
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    return (
        _environment()
        .get_template(f"{template}.html")
        .render(report=report, style=Markup(style), script=Markup(script), policy=policy, **context)
    )


def render(report: Report) -> str:
    runs = report.completed_runs
    results = [(place, run, row) for place, run in enumerate(runs) for row in run.produced]
    given = [row for run in runs[:1] for row in run.operands if not isinstance(row, ProducedRow)]
    keys = {row.index: row.key for run in runs for row in run.operands}
    return page(
        "diff",
        report,
        ("drawing.js", "plots.js", "diff.js"),
        runs=runs,
        results=sorted(results, key=lambda result: result[2].op_index),
        given=given,
        plotted=len(columns(report)),
        blocks=rollup.by_block(report),
        block_of=rollup.block_of_operand(report),
        keys=lambda indices: ", ".join(keys.get(index, f"#{index}") for index in indices),
        data=plot_data(report),
        verdict_counts=_verdict_counts,
        rules=rules_named(row for *_, row in results),
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("workbench.reports", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["lines"] = lambda message: escape(text.harmless(message))
    environment.filters["grouped"] = "{:,}".format
    modules = {"accuracy": accuracy, "charts": charts, "text": text, "wording": wording}
    environment.globals.update(modules, version=__version__)
    return environment


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _digest(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _printable(value: Any) -> Any:
    """Escaping leaves control characters and changes of direction; this spells them out."""
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return text.printable(value) if is_plain else value


def _verdict_counts(run: Run) -> list[tuple[Verdict, int]]:
    counts = Counter(row.verdict for row in run.judged)
    return [(verdict, counts[verdict]) for verdict in Verdict if counts[verdict]]

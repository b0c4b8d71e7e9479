"""Writes the operator tables of the recipe reference. MARK has the command."""

import sys
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from flatbuf.recipe.ops.custom import CUSTOM
from flatbuf.recipe.ops.operators import BY_CODE, ONE_SPELLING, Count, bounds
from flatbuf.recipe.ops.options import defaults
from flatbuf.recipe.printing.layout import literal
from flatbuf.tflite.options import builtin_codes, options_table

MARK = "<!-- The rest is written by: python -m flatbuf.recipe.manual docs/reference/recipes.md -->"


def with_current_tables(page: str) -> str:
    return page.partition(MARK)[0] + "\n".join([MARK, "", *_tables()]) + "\n"


def _tables() -> Iterator[str]:
    yield "| `type` | inputs→outputs | block, and its defaults |"
    yield "| --- | --- | --- |"
    for row in BY_CODE.values():
        counts = f"{_count(row.inputs)}→{_count(row.outputs)}"
        options = _listed(defaults(row, options_table(row.code)))
        yield f"| {row.name} | {counts} | {_code(row.block)} {options} |"
    others = ", ".join(code for code in builtin_codes() if code not in BY_CODE)
    yield (
        "\nThese go by their schema name† or ONE's spelling of it (`Sign`, `Conv3D`), with the "
        "schema's defaults and any number of inputs and outputs:\n"
    )
    yield textwrap.fill(f"{others}.", 100)
    yield "\nThe custom operators whose options are written for you:\n"
    yield "| `custom_code` | block | options and their defaults |"
    yield "| --- | --- | --- |"
    for name, custom in CUSTOM.items():
        yield f"| {name} | {_code(custom.block)} | {_listed(custom.defaults)} |"


def _count(count: Count) -> str:
    low, high = bounds(count)
    return str(low) if low == high else f"{low}+" if high is None else f"{low}–{high}"


def _code(name: str | None) -> str:
    return f"`{name}`" if name else ""


def _listed(options: Mapping[str, object]) -> str:
    return ", ".join(
        f"`{ONE_SPELLING.get(name, name)}={_default(value)}`" for name, value in options.items()
    )


def _default(value: object) -> str:
    if isinstance(value, tuple):
        return str(list(value))
    return value if isinstance(value, str) else literal(value)


if __name__ == "__main__":
    manual = Path(sys.argv[1])
    manual.write_text(with_current_tables(manual.read_text("utf-8")), "utf-8")

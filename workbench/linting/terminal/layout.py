"""What the sections of the terminal's report share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import groupby
from typing import TypeVar

from workbench.linting.report import Place
from workbench.support import text
from workbench.support.text import printable, shorten

SHOWN_ROWS = 8
NAME_WIDTH = 48
_T = TypeVar("_T")


def wrap(paragraph: str, first: str = "", rest: str | None = None) -> list[str]:
    """Any newline in it comes from a name in the model, and must not start a line."""
    return text.wrap(printable(paragraph), first, rest)


def place(where: Place, verbose: bool) -> str:
    if where.operand is None and where.op is None:
        return "The model"
    key = where.operand or ""
    name = f'"{printable(key) if verbose else shorten(key, NAME_WIDTH)}"'
    op = (where.op or "") + f" #{where.op_index}" * (where.op_index is not None)
    return ": ".join(filter(None, [op, name * bool(key)])) + in_subgraph(where.subgraph)


def in_subgraph(subgraph: int) -> str:
    return f" in subgraph {subgraph}" if subgraph else ""


def ranges(indices: Sequence[int], verbose: bool) -> str:
    runs = [[i for _, i in run] for _, run in groupby(enumerate(indices), lambda p: p[1] - p[0])]
    spelled = [f"#{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for run in runs]
    if not verbose and len(spelled) > SHOWN_ROWS:
        return f"{', '.join(spelled[:SHOWN_ROWS])}, ... ({len(indices):,} in all)"
    return ", ".join(spelled)


def groups(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())

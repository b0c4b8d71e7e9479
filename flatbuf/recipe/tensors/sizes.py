"""Holds a recipe's shapes to the limits: at a glance before it is parsed, and in full after."""

import re
from collections.abc import Iterable, Sequence
from math import prod

from flatbuf.errors import InputError
from flatbuf.recipe import limits
from flatbuf.recipe.parsing import grammar
from flatbuf.recipe.parsing.fields import Node, check
from flatbuf.recipe.parsing.syntax import is_code, parse
from flatbuf.recipe.problems import Problems
from flatbuf.recipe.tensors.fillers import element_count
from flatbuf.recipe.tensors.sparsity import dims
from flatbuf.wording import quoted

_LONG_TEXT = 1 << 18
"""Below this, reading everything is quick enough."""
_TEXT_PER_BLOCK = 200
"""Above this, the text is mostly values, and leaving them out pays."""
_BULKY_FIELDS = frozenset(("arg", "scale", "zero_point", "min", "max"))
_GLANCE = 4000
_SHAPE = re.compile(rf"shape\s*+:?\s*+[{{<]([^{{}}<>#]{{0,{_GLANCE}}})")
_DECIMAL = re.compile(r"\b[1-9][0-9]{0,9}\b")


def check_sizes_early(problems: Problems) -> None:
    """Refuses a huge shape in a long text without first reading all that stands around it."""
    text = problems.text
    if len(text) < _LONG_TEXT:
        return
    _check_written_shapes(problems)
    if len(text) < _TEXT_PER_BLOCK * sum(map(text.count, "{<")):
        return
    aside = Problems(problems.source, text)
    try:
        outline = check(parse(aside, _BULKY_FIELDS), grammar.RECIPE, "a recipe", aside)
    except InputError:  # The full reading finds the same, and reports it.
        return
    check_sizes([outline, *outline.all("graph")], problems)


def check_sizes(graphs: Iterable[Node], problems: Problems) -> None:
    """Refuses a recipe past the limits before a single value is made."""
    filled = 0
    for node in (operand for graph in graphs for operand in graph.all("operand")):
        shape, name = dims(node, "shape"), quoted(node.get("name", ""))
        if fault := _shape_fault(name, shape):
            problems.fatal(node.at("shape"), *fault)
        if "filler" in node:
            filled += element_count(node["filler"], abs(prod(shape))) * _weight(node)
            filled += prod(map(abs, shape[:-1])) if node.get("make_sparse") else 0
        if filled > limits.CONSTANT_ELEMENTS:
            way_out = f"The limit is {limits.CONSTANT_ELEMENTS:,}; use smaller shapes."
            problems.fatal(node.at(), f"with {name}, the constants have {filled:,} values", way_out)


def _weight(node: Node) -> int:
    """A repeated string counts once for each of its characters."""
    filler = node["filler"]
    repeats = node.get("type") == "STRING" and filler.get("tag") == "constant"
    return max([1, *map(len, filler.all("arg")[:1])]) if repeats else 1


def _check_written_shapes(problems: Problems) -> None:
    for found in _SHAPE.finditer(problems.text):
        name = "the start of this shape" if len(found[1]) == _GLANCE else "this shape"
        if fault := _shape_fault(name, list(map(int, _DECIMAL.findall(found[1])))):
            if is_code(problems.text, found.start()):
                problems.fatal(found.start(), *fault)
            return


def _shape_fault(name: str, shape: Sequence[int]) -> tuple[str, str] | None:
    """The cause and the way out."""
    if len(shape) > limits.RANK:
        return f"{name} has {len(shape):,} dimensions", f"The limit is {limits.RANK}."
    if (size := prod(max(size, 1) for size in shape)) > limits.OPERAND_ELEMENTS:
        way_out = f"The limit is {limits.OPERAND_ELEMENTS:,}; use a smaller shape."
        return f"{name} has {size:,} elements", way_out
    return None

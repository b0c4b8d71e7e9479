"""An operation's options block: what it may be called, its fields and their defaults."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from flatbuf.errors import did_you_mean
from flatbuf.recipe.ops.custom import CUSTOM, Custom
from flatbuf.recipe.ops.operators import BY_NAME, ONE_SPELLING, Operator
from flatbuf.recipe.parsing import fields, grammar
from flatbuf.recipe.parsing.fields import Many, Message, Node, Scalar
from flatbuf.recipe.parsing.syntax import Block
from flatbuf.recipe.problems import Problems
from flatbuf.tflite.options import option_fields, options_table
from flatbuf.tflite.schema import SCALARS, Field, members
from flatbuf.wording import quoted

_SCHEMA_SPELLING = {ours: theirs for theirs, ours in ONE_SPELLING.items()}
_ONE_BLOCKS = {row.block for row in BY_NAME.values()} | {row.block for row in CUSTOM.values()}
_CUSTOM_ENUMS = {"padding": "Padding", "output_type": "TensorType"}


def defaults(row: Operator, table: str | None) -> dict[str, Any]:
    """What each option is when the recipe leaves it out."""
    values = {name: field.default for name, field in option_fields(table).items()}
    if table == options_table(row.code):
        for name, value in row.defaults.items():
            values[name] = float(np.float32(value)) if isinstance(value, float) else value
    return values


def stored_table(row: Operator, has_block: bool) -> str | None:
    """The options table that tflchef stores, and that a recipe without `options_type` gets."""
    table = options_table(row.code)
    return None if row.bare and not (has_block and option_fields(table)) else table


def builtin_options(
    node: Node, row: Operator, table: str | None, problems: Problems
) -> dict[str, Any] | None:
    """The options that the recipe sets, by schema name; None if it has no block for them."""
    given = _block(node, row.block, table, _message(table), problems)
    if given is None:
        return None
    for ours, theirs in _SCHEMA_SPELLING.items():
        if ours in given and theirs in given:
            problems.error(given.at(theirs), f'"{ours}" is another name for this', "Keep one.")
    return {
        _SCHEMA_SPELLING.get(name, name): tuple(value) if isinstance(value, list) else value
        for name, value in given.values.items()
    }


def custom_options(node: Node, custom: Custom | None, problems: Problems) -> Mapping[str, Any]:
    values = dict(custom.defaults) if custom else {}
    kinds = {name: _custom_kind(name, value) for name, value in values.items()}
    given = _block(node, custom.block if custom else None, None, Message(kinds), problems)
    return values | (given.values if given else {})


def _block(
    node: Node, own: str | None, table: str | None, message: Message, problems: Problems
) -> Node | None:
    found = None
    for name, entry in node.block.fields.items():
        if name in grammar.OPERATION.fields:
            continue
        if name in (own, "options") or name.replace("_", "").lower() == (table or "").lower():
            if found:
                problems.error(entry.at, "a second options block", "Merge the two.")
            holder = Block(entry.at, {name: entry})
            found = fields.check(holder, Message({name: message}), "operation", problems).get(name)
        elif name in _ONE_BLOCKS:  # tflchef ignores it, and ONE's own recipes rely on that.
            hint = f"; its block is {own}" if own else ""
            problems.warn(
                entry.at, f"{name} is ignored, since this operator does not read it{hint}"
            )
        else:
            way_out = _way_out(name, own or "options", message)
            problems.error(entry.at, f"this operation has no field {quoted(name)}", way_out)
    return found


def _way_out(name: str, block: str, message: Message) -> str:
    if name in message.fields:
        return f"Put it inside {block} {{ … }}."
    known = [*grammar.OPERATION.fields, block]
    return did_you_mean(name, known) or f"It takes type, input, output, version and {block}."


@cache
def _message(table: str | None) -> Message:
    kinds: dict[str, Scalar | Many] = {}
    for name, field in option_fields(table).items():
        kind = Many(_kind(field)) if field.is_vector and not field.is_bytes else _kind(field)
        kinds[ONE_SPELLING.get(name, name)] = kinds[name] = kind
    return Message(kinds)


def _kind(field: Field) -> Scalar:
    if field.is_bytes:
        return fields.binary
    if field.is_enum:
        return fields.one_of(field.members)
    others = {"bool": fields.boolean, "float": fields.real, "string": fields.string}
    if field.kind in others:
        return others[field.kind]
    limits = np.iinfo(SCALARS[field.kind])
    return fields.integer(limits.min, limits.max)


def _custom_kind(name: str, default: object) -> Scalar:
    if name in _CUSTOM_ENUMS:
        return fields.one_of(members(_CUSTOM_ENUMS[name]))
    return fields.boolean if isinstance(default, bool) else fields.INT32

"""Which options table each builtin operator takes, and what its fields default to."""

from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

from flatbuf.errors import InputError, did_you_mean
from flatbuf.tflite.schema import Field, fields, members

# The tables that are not simply named after their operator.
_SHARED_TABLES = {
    "Pool2DOptions": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "ReducerOptions": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "MaximumMinimumOptions": "MAXIMUM MINIMUM",
    "RandomOptions": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL",
    "Conv3DOptions": "CONV_3D_TRANSPOSE",
    "L2NormOptions": "L2_NORMALIZATION",
    "SequenceRNNOptions": "UNIDIRECTIONAL_SEQUENCE_RNN",
}


def builtin_codes() -> tuple[str, ...]:
    """The schema's operator names, by number."""
    return members("BuiltinOperator")


def builtin_number(code: str) -> int:
    if code not in builtin_codes():
        hint = did_you_mean(code, builtin_codes())
        raise InputError(f'"{code}" is not a builtin operator. {hint}'.rstrip())
    return builtin_codes().index(code)


def check_option_names(code: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known)
            raise InputError(f'{code} has no option "{name}". {hint}'.rstrip())


@cache
def options_tables() -> tuple[str, ...]:
    return members("BuiltinOptions")[1:] + members("BuiltinOptions2")[1:]


def options_table(code: str) -> str | None:
    """The table that holds the options of this operator, or None if it has none."""
    return _table_by_code().get(code)


def option_fields(table: str | None) -> dict[str, Field]:
    return fields(table) if table else {}


def default_options(code: str) -> tuple[str | None, dict[str, Any]]:
    """An operator's options table, and the schema's default for each field."""
    table = options_table(code)
    return table, {name: field.default for name, field in option_fields(table).items()}


def absent_options(code: str) -> dict[str, Any]:
    """What an operator without an options table runs with.

    LiteRT zero-fills its parameters then, so a flag such as ADD's `pot_scale_int16` is off
    although the schema's default is on.
    """
    _, options = default_options(code)
    return {name: False if value is True else value for name, value in options.items()}


@cache
def _table_by_code() -> dict[str, str]:
    spelt = {table.removesuffix("Options").upper(): table for table in options_tables()}
    named = {code: spelt.get(code.replace("_", "")) for code in builtin_codes()}
    shared = {code: table for table, codes in _SHARED_TABLES.items() for code in codes.split()}
    return {code: table for code, table in named.items() if table} | shared

"""The report's JSON Schema, made from its dataclasses so that the two cannot drift apart."""

import ast
import inspect
import json
from dataclasses import MISSING, fields, is_dataclass
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from workbench.reports.report import SCHEMA_VERSION, OperandRow, ProducedRow, Report
from workbench.reports.saved import OMISSIBLE

Schema = dict[str, Any]
_PLAIN = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}


def render() -> str:
    definitions: Schema = {}
    report = _record(Report, definitions)
    report["properties"]["schema"] = {"const": SCHEMA_VERSION}
    report["required"].insert(0, "schema")
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "diff report"}
    return json.dumps(heading | report | {"$defs": definitions}, indent=1) + "\n"


def _schema(kind: Any, definitions: Schema) -> Schema:
    if kind in _PLAIN:
        return {"type": _PLAIN[kind]}
    if kind is OperandRow:
        return {
            "if": {"anyOf": [{"required": ["op"]}, {"required": ["verdict"]}]},
            "then": _reference(ProducedRow, definitions),
            "else": _reference(OperandRow, definitions),
        }
    if is_dataclass(kind):
        return _reference(kind, definitions)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is list:
        return {"type": "array", "items": _schema(arguments[0], definitions)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(arguments[1], definitions)}
    if origin in (Union, UnionType):
        if all(argument in _PLAIN for argument in arguments):
            return {"type": [_PLAIN[argument] for argument in arguments]}
        return {"anyOf": [_schema(argument, definitions) for argument in arguments]}
    return {"enum": list(arguments or kind)}


def _reference(kind: Any, definitions: Schema) -> Schema:
    if kind.__name__ not in definitions:
        definitions[kind.__name__] = _record(kind, definitions)
    return {"$ref": f"#/$defs/{kind.__name__}"}


def _record(kind: Any, definitions: Schema) -> Schema:
    hints, texts = get_type_hints(kind), _docstrings(kind)
    needed = [f.name for f in fields(kind) if f.default is MISSING and f.default_factory is MISSING]
    return texts.get("", {}) | {
        "type": "object",
        "required": [name for name in needed if name not in OMISSIBLE.get(kind, ())],
        "properties": {
            name: texts.get(name, {}) | _schema(hint, definitions) for name, hint in hints.items()
        },
    }


def _docstrings(kind: type) -> dict[str, Schema]:
    """The description of each field that has one, and under "" that of the class."""
    found = {}
    for owner in reversed(kind.__mro__[:-1]):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        if text := ast.get_docstring(definition):
            found[""] = text
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(described))):
                    found[name] = described
    return {name: {"description": " ".join(text.split())} for name, text in found.items()}

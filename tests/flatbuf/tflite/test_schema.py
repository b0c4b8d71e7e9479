"""Our condensed schema against the one that LiteRT generates."""

import inspect
import re

import pytest
from ai_edge_litert import schema_py_generated as generated

from flatbuf.tflite.options import default_options, options_table, options_tables
from flatbuf.tflite.schema import fields, members

CLASSES = {name: item for name, item in vars(generated).items() if inspect.isclass(item)}
TABLES = [name for name in CLASSES if f"{name}T" in CLASSES]
ENUMS = [name for name in CLASSES if name not in TABLES and name[:-1] not in TABLES]
KINDS = {
    "Bool": "bool",
    "Int8": "byte",
    "Uint8": "ubyte",
    "Uint16": "ushort",
    "Int32": "int",
    "Uint32": "uint",
    "Int64": "long",
    "Uint64": "ulong",
    "Float32": "float",
}


class SlotRecorder:
    def __getattr__(self, method):
        kind = method.removeprefix("Prepend").removesuffix("Slot")
        return lambda slot, value, default: setattr(self, "seen", (slot, KINDS.get(kind), default))


def generated_slots(table):
    slots = {}
    for name in vars(CLASSES[f"{table}T"]()):
        recorder = SlotRecorder()
        getattr(generated, f"{table}Add{name[0].upper()}{name[1:]}")(recorder, 0)
        slots[name.lower()] = recorder.seen
    return slots


def test_enums_and_unions_match_generated_schema():
    assert len(ENUMS) > 15
    for name in ENUMS:
        numbered = {v: k for k, v in vars(CLASSES[name]).items() if not k.startswith("_")}
        assert dict(enumerate(members(name))) == numbered, name


def test_slots_types_and_defaults_match_generated_schema():
    assert len(TABLES) > 150
    for table in TABLES:
        ours = {}
        for field in fields(table).values():
            name = field.name.replace("_", "")
            if field.kind == "union":
                ours[f"{name}type"] = field.slot, "ubyte", 0
            by_offset = field.is_vector or field.kind not in KINDS.values()
            slot = field.slot + (field.kind == "union")
            ours[name] = slot, None if by_offset else field.kind, field.stored_default
        assert ours == generated_slots(table), table


def test_vector_elements_match_generated_schema():
    for table in TABLES:
        for field in fields(table).values():
            if field.is_vector and field.kind != "table":
                getter = getattr(CLASSES[table], f"{field.name.title().replace('_', '')}AsNumpy")
                flags = re.search(r"AsNumpy\(\S+\.(\w+)Flags", inspect.getsource(getter))[1]
                assert field.kind == KINDS[flags], (table, field.name)


def test_every_options_table_has_an_operator():
    assert {options_table(code) for code in members("BuiltinOperator")} == {*options_tables(), None}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("ADD", ("AddOptions", {"fused_activation_function": "NONE", "pot_scale_int16": True})),
        ("UNIQUE", ("UniqueOptions", {"idx_out_type": "INT32"})),
        ("REDUCE_MAX", ("ReducerOptions", {"keep_dims": False})),
        ("RESHAPE", ("ReshapeOptions", {"new_shape": ()})),
        ("TANH", (None, {})),
    ],
)
def test_default_options(code, expected):
    assert default_options(code) == expected

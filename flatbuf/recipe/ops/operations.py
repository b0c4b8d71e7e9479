"""An `operation` block, compiled to an operator."""

import re
from dataclasses import replace

from flatbuf.errors import did_you_mean
from flatbuf.model import NEWER_CODE, Op
from flatbuf.recipe.job import Job
from flatbuf.recipe.names import Names
from flatbuf.recipe.ops.custom import CUSTOM, flexbuffer
from flatbuf.recipe.ops.operators import BY_CODE, BY_NAME, Operator, bounds, operator_for, spelled
from flatbuf.recipe.ops.options import builtin_options, custom_options, defaults, stored_table
from flatbuf.recipe.parsing.fields import Node
from flatbuf.recipe.problems import Problems
from flatbuf.tflite.options import absent_options, builtin_codes, options_table
from flatbuf.wording import quoted


def compile_operation(node: Node, names: Names, job: Job) -> Op:
    row = _row(node, job.problems) if "type" in node else None
    op = Op(
        row.code if row else "",
        names.find_all(node, "input", optional=True),
        names.find_all(node, "output"),
        version=node.get("version", 1),
        custom_code=node.get("custom_code") or None,
        custom_options=job.stored_bytes(node["custom_options"])
        if "custom_options" in node
        else b"",
        intermediates=names.find_all(node, "intermediate"),
        mutating_inputs=tuple(node.all("mutating_input")),
        debug_index=node.get("debug_index", -1),
    )
    if row is None:
        return op
    if node.sound:
        _check_counts(node, row, job.problems)
    if row.code == "CUSTOM":
        return _custom(op, node, job.problems)
    return _builtin(op, node, row, job.problems)


def _row(node: Node, problems: Problems) -> Operator | None:
    name = node["type"]
    if name in CUSTOM and (name not in BY_NAME or node.get("custom_code") == name):
        return BY_NAME["Custom"]  # Older recipes name a custom operator as the type.
    if name in BY_NAME:
        return BY_NAME[name]
    if name in builtin_codes() or re.fullmatch(NEWER_CODE + "[0-9]{3,9}", name):
        return operator_for(name)
    for code in builtin_codes():  # ONE spells SIGN "Sign", and CONV_3D "Conv3D".
        if name.upper() == code.replace("_", "") and code not in BY_CODE:
            return operator_for(code)
    way_out = did_you_mean(name, [*builtin_codes(), *BY_NAME]) or (
        'Use a builtin operator, or type: "Custom" with a custom_code.'
    )
    problems.error(node.at("type"), f"there is no operator {quoted(name)}", way_out)
    return None


def _check_counts(node: Node, row: Operator, problems: Problems) -> None:
    for side, count in (("input", row.inputs), ("output", row.outputs)):
        (low, high), given = bounds(count), len(node.all(side))
        cause = f"{node['type']} takes {spelled(count)} {side}{'s' * (count != 1)}, not {given}"
        if given < low:
            optional = ' Write input: "" for an optional one.' * (side == "input" and low > 3)
            problems.error(node.at("type"), cause, f'Add the missing {side}: "…".{optional}')
        elif high is not None and given > high:
            problems.error(node.at(side, high), cause, f"Remove the {side}s from this one on.")


def _builtin(op: Op, node: Node, row: Operator, problems: Problems) -> Op:
    table = node.get("options_type", options_table(row.code))
    table = None if table == "NONE" else table
    given = builtin_options(node, row, table, problems)
    options = defaults(row, table)
    if "options_type" not in node:
        table = stored_table(row, has_block=given is not None)
    options = absent_options(row.code) | (options | (given or {}) if table else {})
    return replace(op, options=options, options_type=table)


def _custom(op: Op, node: Node, problems: Problems) -> Op:
    code = node.get("custom_code", node["type"] if node["type"] in CUSTOM else None)
    if code is None:
        way_out = f'Add custom_code: "…", such as {", ".join(CUSTOM)}.'
        problems.error(node.at("type"), "a custom operator needs its name", way_out)
        return op
    known = None if "custom_options" in node else CUSTOM.get(code)
    options = custom_options(node, known, problems)
    if known:
        return replace(op, custom_code=code, custom_options=flexbuffer(known.attributes(options)))
    if "custom_options" not in node:
        way_out = f"{did_you_mean(code, CUSTOM)} For your own operator, add custom_options {{ }}."
        cause = f"the options of the custom operator {quoted(code)} are not known"
        problems.error(node.at("custom_code"), cause, way_out.lstrip())
    return replace(op, custom_code=code)

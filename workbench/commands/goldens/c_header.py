"""One operator's test vectors as a C99 header, for firmware tests."""

import json
import textwrap
from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import ABSENT, Tensor
from kernels_ref.accumulated import Accumulated
from kernels_ref.errors import Unsupported
from kernels_ref.step import Step, Values
from workbench.support.errors import InputError

_C_TYPES = {"f4": "float", "f8": "double", "b1": "uint8_t"} | {
    f"{kind}{size}": f"{name}{8 * size}_t"
    for kind, name in (("i", "int"), ("u", "uint"))
    for size in (1, 2, 4, 8)
}


def c_header(step: Step, recorded: Values, samples: int, runtime: str) -> str:
    """`recorded` holds the operator's changing inputs and its outputs."""
    prefix = f"op{step.index}"
    guard = f"WORKBENCH_{prefix.upper()}_H"
    lines = [
        _comment(f"Test vectors for operator {step.index}, {step.op.label}, from {runtime}."),
        _comment("Arrays are row-major. Those that change hold one row per sample."),
        *(f"#ifndef {guard}", f"#define {guard}", "", "#include <math.h>", "#include <stdint.h>"),
        *("", f"#define {prefix.upper()}_FORMAT 1", f"#define {prefix.upper()}_SAMPLES {samples}"),
        *_options(step, prefix.upper()),
    ]
    for role, indices in (("input", step.op.inputs), ("output", step.op.outputs)):
        for position, index in enumerate(indices):
            if index != ABSENT:
                constant = step.constants.get(index)
                values = constant.values if constant else recorded[index]
                name, tensor = f"{prefix}_{role}{position}", step.graph.tensors[index]
                lines += ["", *_operand(name, tensor, values, changes=constant is None)]
    return "\n".join([*lines, *_output_stage(step, recorded, prefix), "", "#endif", ""])


def _options(step: Step, prefix: str) -> Iterator[str]:
    for name, value in step.op.options.items():
        if isinstance(value, int | float):
            literal = _literal(value if isinstance(value, float) else int(value), "f")
            yield f"#define {prefix}_{name.upper()} ({literal})"
        elif isinstance(value, str) and value.isascii() and value.isidentifier():
            yield f'#define {prefix}_{name.upper()} "{value}"'


def _operand(name: str, tensor: Tensor, values: Array, *, changes: bool) -> Iterator[str]:
    if tensor.dtype is DType.FLOAT16:
        values = values.astype(np.float32)
    shape = values.shape[1:] if changes else values.shape
    yield _comment(f"{tensor.name}: {tensor.dtype} {list(shape)}")
    yield from _array(f"{name}_shape", np.array(shape, np.int32))
    if tensor.quant and tensor.is_quantized:
        yield from _array(f"{name}_scale", tensor.quant.scale)
        yield from _array(f"{name}_zero_point", tensor.quant.zero_point.astype(np.int32))
    yield from _array(name, values.reshape(len(values), -1) if changes else values.reshape(-1))


def _output_stage(step: Step, recorded: Values, prefix: str) -> Iterator[str]:
    try:
        result = step.compute({i: recorded[i][0, ...] for i in step.needs})[step.op.outputs[0]]
    except Unsupported:
        return
    if isinstance(result, Accumulated):
        m, shift = (
            np.broadcast_to(x, result.sums.shape[-1:]) for x in result.multiplier.fixed_point
        )
        yield from ("", _comment("Per channel, the real multiplier is m * 2^(shift - 31)."))
        yield from _array(f"{prefix}_multiplier", m.astype(np.int32))
        yield from _array(f"{prefix}_shift", shift.astype(np.int32))
        yield from _array(f"{prefix}_clamp", np.array(result.limits, np.int32))


def _array(name: str, values: Array) -> Iterator[str]:
    kind = _C_TYPES.get(values.dtype.str[1:])
    if kind is None:
        raise InputError(f"{name} is {values.dtype}, which a C header cannot hold.")
    if not values.size:  # C has no empty arrays.
        return
    suffix = {"float": "f", "uint64_t": "ULL", "int64_t": "LL"}.get(kind, "")
    yield f"static const {kind} {name}{''.join(f'[{size}]' for size in values.shape)} = {{"
    for row in np.atleast_2d(values).tolist():
        text = ", ".join(_literal(value + 0, suffix) for value in row)
        text = f"{{{text}}}," if values.ndim == 2 else text
        yield from textwrap.wrap(
            text, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
        )
    yield "};"


def _literal(value: float, suffix: str) -> str:
    if isinstance(value, int):
        # The lowest int64 has no literal: its magnitude does not fit.
        return "INT64_MIN" if value == -(2**63) else f"{value}{suffix.removesuffix('f')}"
    if np.isfinite(value):
        return f"{value!r}{suffix}"
    return "NAN" if np.isnan(value) else f"{'-' * (value < 0)}INFINITY"


def _comment(text: str) -> str:
    """Users' text cannot end the comment, start another, or form a trigraph."""
    safe = json.dumps(text)[1:-1].replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")
    return f"/* {safe.replace('??', '? ?')} */"

"""The two forms that a custom operator's options come in."""

import struct
from collections.abc import Mapping
from typing import Any

from flatbuf.model import Op
from kernels_ref.errors import InvalidOperator

_PADDINGS = {1: "SAME", 2: "VALID"}


def named_options(op: Op, *required: str) -> Mapping[str, Any]:
    """From a flexbuffer map."""
    from flatbuffers import flexbuffers

    try:
        options = dict(flexbuffers.Loads(op.custom_options))
    except (ValueError, LookupError, TypeError, struct.error, RecursionError):
        raise InvalidOperator("its custom options are not a flexbuffer map") from None
    if lacking := [name for name in required if not isinstance(options.get(name), int | float)]:
        raise InvalidOperator(f"its custom options lack a number for {', '.join(lacking)}")
    return options


def window_options(op: Op, *names: str) -> dict[str, Any]:
    """From the bytes of a C struct: the padding, and then these 32-bit fields."""
    layout, stored = f"<{1 + len(names)}i", op.custom_options
    if len(stored) < struct.calcsize(layout):
        raise InvalidOperator(f"its custom options must hold padding, {', '.join(names)}")
    padding, *values = struct.unpack_from(layout, stored)
    if padding not in _PADDINGS:
        raise InvalidOperator(f"its padding is {padding}; it must be 1 (SAME) or 2 (VALID)")
    return {"padding": _PADDINGS[padding], **dict(zip(names, values, strict=True))}

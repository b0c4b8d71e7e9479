"""The operators that only move, pick or average stored values, and so never rescale them."""

from flatbuf.model import ABSENT, Op

_FIRST_INPUT = """
    AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_TO DEPTH_TO_SPACE EXPAND_DIMS GATHER GATHER_ND
    MAX_POOL_2D MIRROR_PAD PAD REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT_V SQUEEZE
    STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK
"""

CARRIED = {
    **dict.fromkeys(_FIRST_INPUT.split(), slice(1)),
    **dict.fromkeys(("CONCATENATION", "PACK", "MAXIMUM", "MINIMUM"), slice(None)),
    **dict.fromkeys(("FILL", "SCATTER_ND", "SPLIT"), slice(1, 2)),
    **dict.fromkeys(("SELECT", "SELECT_V2"), slice(1, 3)),
    "DYNAMIC_UPDATE_SLICE": slice(2),
    "PADV2": slice(0, 3, 2),
}
"""By operator, the inputs whose values reach the output. The rest are shapes, axes or indices."""


def carried_inputs(op: Op) -> list[int]:
    """By tensor index; none if the operator computes."""
    return [index for index in op.inputs[CARRIED.get(op.code, slice(0))] if index != ABSENT]


def carried_outputs(op: Op) -> tuple[int, ...]:
    return op.outputs[:1] if op.code == "TOPK_V2" else op.outputs

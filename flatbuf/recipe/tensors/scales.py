"""An operand's `quant` block: scales given, taken from other operands, or fitted to its values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Quant, Tensor
from flatbuf.recipe.job import Job
from flatbuf.recipe.parsing.fields import Node
from flatbuf.recipe.tensors.fillers import clamped
from flatbuf.wording import counted, quoted


def written_quant(node: Node) -> Quant:
    scale, low, high = (np.array(node.all(name), np.float32) for name in ("scale", "min", "max"))
    zero_point = np.array(node.all("zero_point"), np.int64)
    return Quant(
        scale, zero_point, node.get("quantized_dimension", 0), low, high, custom=node.get("custom")
    )


def with_scales(quant: Quant, scale: Array) -> Quant:
    """`quant` with computed scales, for which the zero point is 0 unless given."""
    zero_point = quant.zero_point if quant.zero_point.size else np.zeros(1, np.int64)
    with np.errstate(over="ignore"):
        return replace(quant, scale=scale.astype(np.float32), zero_point=zero_point)


def product(scales: Sequence[Array]) -> Array:
    result = np.ones(1)
    with np.errstate(all="ignore"):
        for scale in scales:
            result = result * scale
    return result


def spread(quant: Quant) -> Quant:
    """A single zero point serves every scale."""
    if quant.zero_point.size == 1 < quant.scale.size:
        return replace(quant, zero_point=quant.zero_point.repeat(quant.scale.size))
    return quant


def fitted(quant: Quant, values: Array, dtype: DType, per_channel: bool) -> Quant:
    """The scales that just hold `values`: symmetric if the type is signed, else from min to max."""
    others = tuple(a for a in range(values.ndim) if not per_channel or a != quant.dimension)
    low = np.reshape(values.min(others, initial=0), -1)
    high = np.reshape(values.max(others, initial=0), -1)
    lowest, highest = dtype.limits
    span = np.maximum(-low, high) if lowest < 0 else high - low
    scale = np.clip(np.where(span > 0, span / highest, 1), 2.0**-126, 2.0**127).astype(np.float32)
    zero_point = np.zeros(scale.size) if lowest < 0 else np.round(-low / scale)
    return replace(quant, scale=scale, zero_point=clamped(zero_point, DType.INT64))


def quantized(values: Array, quant: Quant, dtype: DType) -> Array:
    """Rounds half away from zero. Symmetric scales leave out the lowest value, as weights must."""
    shape = [-1 if axis == quant.dimension else 1 for axis in range(values.ndim)]
    shape = shape if quant.scale.size > 1 else []
    zero_point = quant.zero_point.reshape(shape) if quant.zero_point.size else 0
    with np.errstate(all="ignore"):  # A zero scale is for lint to report.
        steps = np.nan_to_num(values / quant.scale.reshape(shape))
    stored = np.trunc(steps + np.copysign(0.5, steps)) + zero_point
    low, high = dtype.limits
    if low < 0 and not np.any(zero_point):
        stored = np.maximum(stored, -float(high))
    return np.asarray(clamped(stored, dtype))


def count_fault(tensor: Tensor) -> tuple[str, str] | None:
    """What is wrong with the number of scales or zero points, and the way out."""
    if tensor.quant is None or not tensor.quant.scale.size:
        return None
    scales, zero_points = tensor.quant.scale.size, tensor.quant.zero_point.size
    axis = tensor.quant.dimension
    has = f"{quoted(tensor.name)} has {counted(scales, 'scale')}"
    if scales > 1:
        if not 0 <= axis < len(tensor.shape):
            cause = f"{has} along dimension {axis}, but its shape is {list(tensor.shape)}"
            return cause, "Set quantized_dimension to the channels' dimension, counting from 0."
        if tensor.shape[axis] != scales:
            way_out = "Give one scale for each channel, or a single scale for the whole operand."
            if scales in tensor.shape:
                way_out += f" Did you mean quantized_dimension: {tensor.shape.index(scales)}?"
            channels = counted(tensor.shape[axis], "channel")
            return f"{has}, but its dimension {axis} has {channels}", way_out
    if zero_points not in (0, scales):
        cause = f"{has}, but {counted(zero_points, 'zero point')}"
        return cause, "Give one zero point for each scale, or a single one for all."
    return None


def check_quant(tensor: Tensor, node: Node, job: Job) -> None:
    if node.get("verbatim") or not job.check_scale_counts:
        return
    if fault := count_fault(tensor):
        job.problems.error(node.at(), *fault)
    elif "scale" in node and "zero_point" not in node:
        message = f"{quoted(tensor.name)} has a scale but no zero_point, which LiteRT refuses"
        job.problems.warn(node.at(), f"{message}; add zero_point: 0")
    elif tensor.is_quantized:
        low, high = tensor.dtype.limits
        for index, value in enumerate(node.all("zero_point")):
            if not low <= value <= high:
                message = f"the zero point {value} is outside {tensor.dtype.name} ({low} to {high})"
                job.problems.warn(node.at("zero_point", index), message)
                break

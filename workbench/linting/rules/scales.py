"""Each tensor's own scales and zero points."""

from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Quant
from kernels_ref.errors import Unsupported
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Value
from workbench.linting.wording import in_channels
from workbench.support.text import count, dimensions


@rule(
    "zero-scale",
    Severity.ERROR,
    Value,
    remedy="A range of zero width gives this. Give the operand a small positive scale, or "
    "calibrate on samples that make it vary.",
)
def zero_scale(value: Value) -> Iterator[Hit]:
    """A scale is zero."""
    if (zero := _scales(value) == 0).any():
        yield Hit(f"has a scale of zero{in_channels(zero)}", channels=np.flatnonzero(zero))


@rule(
    "invalid-scale",
    Severity.ERROR,
    Value,
    remedy="Look for NaN or infinity in the float weights and the calibration samples, and "
    "quantize again.",
)
def invalid_scale(value: Value) -> Iterator[Hit]:
    """A scale is negative, NaN or infinite."""
    scales = _scales(value)
    if (invalid := ~np.isfinite(scales) | (scales < 0)).any():
        first = scales[invalid][0]
        message = f"has the scale {first:.6g}{in_channels(invalid)}"
        yield Hit(message, scale=first, channels=np.flatnonzero(invalid))


@rule(
    "scale-count",
    Severity.ERROR,
    Value,
    remedy="Give one scale for each channel or one for the whole operand, and as many zero points.",
)
def scale_count(value: Value) -> Iterator[Hit]:
    """The number of scales is neither 1 nor that of the channels, or the zero points' differs."""
    quant, shape = _quant(value), value.tensor.shape
    scales, zero_points, axis = quant.scale.size, quant.zero_point.size, quant.dimension
    has = f"has {count(scales, 'scale')}"
    if scales > 1 and 0 <= axis < len(shape) and shape[axis] != scales:
        message = f"{has}, but its dimension {axis} has {count(shape[axis], 'channel')}"
        yield Hit(message, scales=scales, expected=shape[axis])
    elif scales and zero_points != scales:
        message = f"{has}, but {count(zero_points, 'zero point')}"
        yield Hit(message, scales=scales, zero_points=zero_points)


@rule(
    "scale-dimension",
    Severity.ERROR,
    Value,
    remedy="Set quantized_dimension to the channels' dimension, counting from 0; for a bias it "
    "is 0. LiteRT refuses the model, though TFLite Micro may run it.",
)
def scale_dimension(value: Value) -> Iterator[Hit]:
    """`quantized_dimension` names a dimension that the operand does not have."""
    scales, axis = value.scale_count, _quant(value).dimension
    # InterpreterBuilder::ParseQuantization lets a scalar's one scale pass.
    if scales and (axis < 0 or (axis >= value.rank and (value.rank or scales > 1))):
        shape = dimensions(value.tensor.shape)
        message = f"has quantized_dimension {axis}, but its shape is {shape}"
        yield Hit(message, dimension=axis, rank=value.rank)


@rule(
    "zero-point-range",
    Severity.ERROR,
    Value,
    remedy="Widen the operand's real range to include 0. After a change between uint8 and int8, "
    "move the zero point by 128.",
)
def zero_point_range(value: Value) -> Iterator[Hit]:
    """A zero point lies outside its operand's type."""
    if value.tensor.is_quantized:
        zero_points, (low, high) = value.format.zero_points, value.dtype.limits
        if (outside := (zero_points < low) | (zero_points > high)).any():
            first = zero_points[outside][0]
            message = f"has the zero point {first}{in_channels(outside)}"
            yield Hit(f"{message}, but {value.dtype} holds {low} to {high}", zero_point=first)


@rule(
    "int16-zero-point",
    Severity.ERROR,
    Value,
    remedy="Quantize it symmetrically. The 16-bit kernels refuse or ignore a zero point.",
)
def int16_zero_point(value: Value) -> Iterator[Hit]:
    """An int16 operand has a zero point other than 0."""
    if value.dtype is not DType.INT16 or not value.tensor.is_quantized:
        return
    producer = value.producer
    if producer and producer.code == "SOFTMAX" and producer.input().dtype.bits == 8:
        return  # Its output is fixed at −32768, which fixed-scale checks.
    if (shifted := value.format.zero_points != 0).any():
        first = value.format.zero_points[shifted][0]
        yield Hit(f"is int16 with the zero point {first}{in_channels(shifted)}", zero_point=first)


def _quant(value: Value) -> Quant:
    return value.tensor.quant or Quant()


def _scales(value: Value) -> Array:
    """Those that a kernel would use: none of a float, and a blockwise operand's from elsewhere."""
    quant = _quant(value)
    if quant.custom is not None:
        raise Unsupported("its quantization is a custom one")
    if quant.blocks:
        holder = Value(value.model, value.subgraph, quant.blocks.scales)
        if not holder.dtype.is_float:
            raise Unsupported(f"its blocks' scales are {holder.dtype}")
        return holder.data.astype(np.float32).reshape(-1)
    return quant.scale if value.dtype.is_integer else quant.scale[:0]

"""Between a tensor's stored values and the real numbers that they stand for."""

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Graph, Tensor
from kernels_ref.linear.blocks import block_scales, block_size
from kernels_ref.operand import Format, Operand
from kernels_ref.rounding import round_half_away


def is_real(tensor: Tensor) -> bool:
    """Whether it holds measures, and not indices, sizes or booleans."""
    return tensor.dtype.is_float or is_packed(tensor)


def is_packed(tensor: Tensor) -> bool:
    return tensor.is_quantized or bool(block_size(tensor))


def step_of(tensor: Tensor) -> float | None:
    return float(Format(tensor).scale) if tensor.is_quantized else None


def to_real(tensor: Tensor, values: Array) -> Array:
    """In float64, but rounded as DEQUANTIZE does it. `values` may be fractions of a step."""
    real = values.astype(np.float64)
    if step := step_of(tensor):
        real = ((real - Format(tensor).zero) * step).astype(np.float32).astype(np.float64)
    return real


def to_stored(tensor: Tensor, real: Array) -> Array:
    """As the reference QUANTIZE does it: divide in float32, round halves away from zero."""
    if step := step_of(tensor):
        steps = np.nan_to_num(real.astype(np.float32) / np.float32(step)).clip(-(2.0**40), 2.0**40)
        real = np.clip(round_half_away(steps) + Format(tensor).zero, *tensor.dtype.limits)
    return np.asarray(real, tensor.dtype.numpy)


def recast(values: Array, source: Tensor, target: Tensor) -> Array:
    if not (source.is_quantized or target.is_quantized):
        return np.asarray(values, target.dtype.numpy)
    return to_stored(target, to_real(source, values))


def reach(tensor: Tensor, margin: float = 0.5) -> tuple[float, float]:
    """The real values that it can hold to within `margin` steps."""
    if not tensor.is_quantized:
        return -np.inf, np.inf
    low, high = to_real(tensor, np.array(tensor.dtype.limits) + np.array([-margin, margin]))
    return float(low), float(high)


def real_constant(graph: Graph, constant: Operand) -> Array:
    if size := block_size(constant.tensor):
        scales = block_scales(graph, constant.tensor).repeat(size, -1)
        return np.asarray(constant.values * scales, np.float64)
    return constant.real()

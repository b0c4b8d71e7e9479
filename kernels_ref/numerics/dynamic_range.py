"""The ways in which runtimes quantize a float input to int8 on the fly.

Each is exact to the bit, float32 roundings included: one input that lands on the other side of a
tie moves the output by far more than any float bound allows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.rounding import round_half_away

Axes = int | tuple[int, ...]
"""The axes over which one range is taken."""


@dataclass(frozen=True, eq=False)
class QuantizedInput:
    """x ≈ scale · centred. `scale` is float32, has length 1 along the axes, and is 0 if x is."""

    centred: Array
    """Whole numbers in a float type: the int8 values less their zero point."""
    scale: Array

    def real(self) -> Array:
        real: Array = self.centred * self.scale.astype(np.float64)
        return real


def symmetric(x: Array, axes: Axes = -1) -> QuantizedInput:
    """SymmetricQuantizeFloats in portable_tensor_utils.cc and neon_tensor_utils.cc."""
    peak = np.abs(x).max(axes, keepdims=True, initial=0)
    steps = round_half_away(x * _over(127, peak))
    return QuantizedInput(np.clip(steps, -127, 127), peak / np.float32(127))


def asymmetric(x: Array, axes: Axes = -1) -> QuantizedInput:
    """PortableAsymmetricQuantizeFloats, which adds the zero point before it rounds."""
    low, high = _range(x, axes)
    scale, zero = _scale_and_zero(low, high, high.astype(np.float64) - low)
    return _clamped(round_half_away(zero + x * _over(1, scale)), zero, scale)


def asymmetric_away(x: Array, axes: Axes = -1) -> QuantizedInput:
    """NeonAsymmetricQuantizeFloats, which rounds first, and takes the width in float32."""
    low, high = _range(x, axes)
    scale, zero = _scale_and_zero(low, high, high - low)
    return _clamped(zero + round_half_away(x * _over(1, scale)), zero, scale)


def asymmetric_even(x: Array, axes: Axes = -1) -> QuantizedInput:
    """xnn_qd8_asymmetric_quantization_params and f32-qs8-vcvt: float32 throughout."""
    return _in_float32(x, axes, np.rint)


def asymmetric_fp32(x: Array, axes: Axes = -1) -> QuantizedInput:
    """XNNPACK's x8-packq, which feeds the KleidiAI kernels on Arm cores with dot products."""
    return _in_float32(x, axes, round_half_away)


def _in_float32(x: Array, axes: Axes, rounded: Callable[[Array], Array]) -> QuantizedInput:
    low, high = _range(x, axes)
    factor = _over(255, high - low)
    below, above = low * factor, high * factor
    zero = np.where((below - 128) + (above + 127) > 0, -128 - below, 127 - above)
    zero = np.rint(np.clip(zero, -128, 127))
    return _clamped(zero + rounded(x * factor), zero, _over(1, factor))


Quantizer = Callable[[Array, Axes], QuantizedInput]

QUANTIZERS: Mapping[str, Quantizer] = {
    "symmetric": symmetric,
    "asymmetric": asymmetric,
    "asymmetric_away": asymmetric_away,
    "asymmetric_even": asymmetric_even,
    "asymmetric_fp32": asymmetric_fp32,
}

QUANTIZER_SUMMARIES: Mapping[str, str] = {
    "symmetric": "input quantized to ±127 over ±max|x|, ties away from zero",
    "asymmetric": "input quantized over [min, max]; rounded after the zero point is added",
    "asymmetric_away": "input quantized over [min, max], ties away from zero (NEON)",
    "asymmetric_even": "input quantized over [min, max] in float32, ties to even (XNNPACK)",
    "asymmetric_fp32": "as `asymmetric_even`, with ties away from zero (XNNPACK with KleidiAI)",
}


def _range(x: Array, axes: Axes) -> tuple[Array, Array]:
    """The extremes, widened to hold 0."""
    return x.min(axes, keepdims=True, initial=0), x.max(axes, keepdims=True, initial=0)


def _over(numerator: int, denominator: Array) -> Array:
    """The float32 quotient. Only an all-zero input has a denominator of 0, and any factor fits."""
    quotient: Array = np.zeros_like(denominator)
    return np.divide(numerator, denominator, out=quotient, where=denominator != 0)


def _scale_and_zero(low: Array, high: Array, width: Array) -> tuple[Array, Array]:
    """LiteRT works in float64 here, and takes the zero point from the end nearer to 0."""
    scale = width.astype(np.float64) / 255
    below, above = (end / np.where(scale == 0, 1, scale) for end in (low, high))
    zero = np.where(128 - below < 127 + above, -128 - below, 127 - above)
    return scale.astype(np.float32), round_half_away(np.clip(zero, -128, 127)).astype(np.float32)


def _clamped(stored: Array, zero: Array, scale: Array) -> QuantizedInput:
    return QuantizedInput(np.clip(stored, -128, 127) - zero, scale)

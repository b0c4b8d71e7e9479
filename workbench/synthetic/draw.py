"""Awkward sizes, scales and values for the case generators."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Quant

_T = TypeVar("_T")

# Each side of the vector widths, where a loop hands over to its leftover.
_AWKWARD_SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 19, 24, 31, 32, 33, 63, 64, 67)
_EXTREME_SHARE = 0.15

# Real models': the sides of images, and the lengths of rows such as classes and vocabularies.
_REAL_SIDES = (56, 96, 112, 128, 192, 224, 257, 300, 320, 416, 513, 640, 720, 1080)
_REAL_LENGTHS = (1001, 2048, 4096, 9216, 25088, 32000, 50257, 256000)
_LARGE_SHARE = 0.02


def pick(rng: Generator, choices: Sequence[_T]) -> _T:
    return choices[int(rng.integers(len(choices)))]


def chance(rng: Generator, probability: float) -> bool:
    return bool(rng.random() < probability)


def between(rng: Generator, low: int, high: int) -> int:
    """Both ends included."""
    return int(rng.integers(low, high + 1))


def size(rng: Generator, most: int = 67) -> int:
    return pick(rng, [size for size in _AWKWARD_SIZES if size <= most])


def is_large(rng: Generator) -> bool:
    """Whether to take a real model's sizes, which is rare since they cost a hundred small cases.

    It draws from a stream of its own, so the share can change and leave the other cases alone.
    """
    return chance(rng.spawn(1)[0], _LARGE_SHARE)


def real_side(rng: Generator, most: int = 1080) -> int:
    return pick(rng, [side for side in _REAL_SIDES if side <= most])


def real_length(rng: Generator, most: int = 256000) -> int:
    return pick(rng, [length for length in _REAL_LENGTHS if length <= most])


def real_image(rng: Generator) -> Shape:
    """Of up to half a million elements."""
    height, width = real_side(rng, 640), real_side(rng, 640)
    return 1, height, width, size(rng, 500_000 // (height * width))


def shape(rng: Generator, rank: int | None = None, most: int = 6) -> Shape:
    """Short leading dimensions and an awkward last one. By default, of rank 1 to 4."""
    rank = between(rng, 1, 4) if rank is None else rank
    return (*(between(rng, 1, most) for _ in range(rank - 1)), size(rng)) if rank else ()


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def scale(rng: Generator, near: float = 0.05) -> float:
    """Within 4× of `near`; now and then within 300×, or a power of two, which makes exact ties."""
    spread = 300.0 if chance(rng, _EXTREME_SHARE) else 4.0
    drawn = near * log_uniform(rng, 1 / spread, spread)
    return float(2.0 ** np.round(np.log2(drawn)) if chance(rng, 0.15) else np.float32(drawn))


def zero_point(rng: Generator, dtype: DType) -> int:
    """Anywhere in an 8-bit type, its ends included. Wider types are symmetric."""
    if dtype.bits != 8:
        return 0
    low, high = dtype.limits
    if chance(rng, _EXTREME_SHARE):
        return pick(rng, (low, high))
    return between(rng, low, high) if chance(rng, 0.5) else low + between(rng, 108, 148)


def quant(rng: Generator, dtype: DType, reach: float = 6.0) -> Quant | None:
    """Quantization that spans about ±`reach`; None for a type that has none."""
    if dtype not in (DType.INT8, DType.UINT8, DType.INT16):
        return None
    return Quant.of(scale(rng, reach / 2 ** (dtype.bits - 1)), zero_point(rng, dtype))


def values(rng: Generator, dtype: DType, of_shape: Shape) -> Array:
    """Uniform over an integer type, or standard normal."""
    if dtype.is_float:
        return np.asarray(rng.standard_normal(of_shape), dtype.numpy)
    low, high = dtype.limits
    return np.asarray(rng.integers(low, high, of_shape, endpoint=True), dtype.numpy)


def activation(rng: Generator) -> str:
    return pick(rng, ("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"))

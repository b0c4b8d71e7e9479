"""Sums of products, whatever the layout, and the proof of when floats compute them exactly."""

from abc import ABC, abstractmethod

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.numerics.dynamic_range import Axes

_SMALL_PRODUCT = 1_000_000
"""The most multiplications for which OpenBLAS skips packing its operands."""


class Product(ABC):
    """Which inputs meet which weights in one operator. Every scheme is written on top of this."""

    channel_axis: int = 0
    """The axis of the stored weights that runs over the output channels."""

    range_axes: Axes = -1
    """The axes of the input that share one range when it is quantized on the fly."""

    @property
    def is_pointwise(self) -> bool:
        """Whether this is a convolution that treats each pixel as a row of a matrix."""
        return False

    @property
    def is_dense(self) -> bool:
        """Whether every output channel sees the whole input, so that any range can go alone."""
        return True

    def columns(self, weights: Array) -> Array:
        """The stored weights as [depth, output channel]."""
        by_channel = np.moveaxis(weights, self.channel_axis, 0)
        return by_channel.reshape(len(by_channel), -1).T

    @abstractmethod
    def sums(self, x: Array, columns: Array, zero: int = 0) -> Array:
        """Σ (x − zero) · w for each output element, in the columns' type. Padding adds nothing."""

    @abstractmethod
    def terms(self, x: Array, columns: Array, index: Shape, fill: int) -> tuple[Array, Array]:
        """The inputs and the weights of one output element, with `fill` for padding."""

    def sum_range(self, columns: Array, low: int, high: int) -> tuple[Array, Array]:
        """Per channel, the least and the greatest Σ x · w over all x in [low, high] or 0.

        Leaving a term out is the same as x = 0, so every partial sum is in range too.
        """
        low, high = min(low, 0), max(high, 0)
        total = columns.sum(axis=-2, dtype=np.int64)
        positive = np.maximum(columns, 0).sum(axis=-2, dtype=np.int64)
        negative = total - positive
        return low * positive + high * negative, high * positive + low * negative

    def exact_columns(self, weights: Array, low: int, high: int) -> Array:
        """`columns`, in the fastest type in which no sum over inputs in [low, high] is rounded.

        BLAS multiplies floats only. They hold every integer up to 2^24, or 2^53 in float64, so
        within that range the order of summation and fused multiply-adds change nothing.
        """
        columns = self.columns(weights)
        least, greatest = self.sum_range(columns, low, high)
        reach = max(-least.min(initial=0), greatest.max(initial=0))
        exact = np.float32 if reach <= 1 << 24 else np.float64 if reach <= 1 << 53 else np.int64
        return np.ascontiguousarray(columns).astype(exact)


def centred(x: Array, zero: int, like: Array) -> Array:
    """x − zero, in the type of `like`."""
    if not zero:
        return x.astype(like.dtype, copy=False)
    if zero == -128 and x.dtype == np.int8:  # As after every RELU: flipping the sign bit adds 128.
        return (x.view(np.uint8) ^ np.uint8(128)).astype(like.dtype)
    converted = x.astype(like.dtype)
    converted -= zero
    return converted


def tall_product(rows: Array, columns: Array, zero: int, out: Array | None = None) -> Array:
    """(rows − zero) @ columns, for rows that are not yet in the columns' type.

    Thin matrices go in parts that stay in the cache, and for which OpenBLAS has a faster kernel.
    """
    height = _SMALL_PRODUCT // max(columns.shape[-2] * columns.shape[-1], 1)
    if height < 100:
        return np.asarray(np.matmul(centred(rows, zero, columns), columns, out=out))
    sums = np.empty((*rows.shape[:-1], columns.shape[-1]), columns.dtype) if out is None else out
    for top in range(0, rows.shape[-2], height):
        part = np.s_[..., top : top + height, :]
        np.matmul(centred(rows[part], zero, columns), columns, out=sums[part])
    return sums

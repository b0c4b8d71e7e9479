"""Sums of products, whatever the layout, and the proof of when floats compute them exactly."""

from abc import ABC, abstractmethod

import numpy as np

from flatbuf.dtype import Array, Shape


class Product(ABC):
    """Which inputs meet which weights in one operator. Every scheme is written on top of this."""

    channel_axis = 0
    """The axis of the stored weights that runs over the output channels."""

    def columns(self, weights: Array) -> Array:
        """The stored weights as [depth, output channel]."""
        by_channel = np.moveaxis(weights, self.channel_axis, 0)
        return by_channel.reshape(len(by_channel), -1).T

    @abstractmethod
    def sums(self, x: Array, columns: Array) -> Array:
        """Σ x · w for each output element, in the operands' own type. Padding counts as 0."""

    @abstractmethod
    def terms(self, x: Array, columns: Array, index: Shape, fill: int) -> tuple[Array, Array]:
        """The inputs and the weights of one output element, with `fill` for padding."""


def sum_range(columns: Array, low: int, high: int) -> tuple[Array, Array]:
    """Per channel, the least and the greatest Σ x · w over all x in [low, high] or 0.

    Leaving a term out is the same as x = 0, so every partial sum is in range too, in any order.
    """
    low, high = min(low, 0), max(high, 0)
    total = columns.sum(axis=-2, dtype=np.int64)
    positive = np.maximum(columns, 0).sum(axis=-2, dtype=np.int64)
    negative = total - positive
    return low * positive + high * negative, high * positive + low * negative


def exact_columns(columns: Array, low: int, high: int) -> Array:
    """Integer weights in the fastest type in which no sum with inputs in [low, high] is rounded.

    BLAS multiplies floats only, and a float holds every integer up to 2^(bits of significand).
    """
    least, greatest = sum_range(columns, low, high)
    reach = max(-least.min(initial=0), greatest.max(initial=0))
    exact = np.float32 if reach <= 1 << 24 else np.float64 if reach <= 1 << 53 else np.int64
    return np.ascontiguousarray(columns, exact)

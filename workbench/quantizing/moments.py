"""The mean and the covariance of what a layer multiplies its weights by."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.layout.windows import Window
from workbench.quantizing.labels import Place
from workbench.quantizing.layers import Layer

_MEMORY = 1 << 30
"""The bytes of all covariances together."""
_WIDEST, _NARROWEST = 5120, 128
"""A wider layer's terms are split into spans, whose covariance with each other is left out."""
_PATCHES_PER_TERM, _FEWEST_PATCHES = 8, 16_384
"""Enough patches are drawn for a steady covariance; all of them would take ten times as long."""
_PATCHES_AT_ONCE = 1024


class Moments:
    """Terms are as in `Layer.weights`. A depthwise or grouped convolution has several groups."""

    def __init__(self, layer: Layer, samples: int, width: int) -> None:
        self.layer, self.patches = layer, 0
        terms = layer.weights.shape[1]
        edges = np.linspace(0, terms, -(-terms // width) + 1).astype(int)
        self.spans = [slice(start, stop) for start, stop in pairwise(edges)]
        self._wanted = max(_PATCHES_PER_TERM * min(terms, width), _FEWEST_PATCHES) / samples
        self._random = np.random.RandomState(0)
        self._waiting: list[Array] = []
        self._origin = self._sums = np.zeros(())
        self._products: list[Array] = []

    def add(self, batch: Array) -> None:
        """The layer's input, with a leading sample axis."""
        windows = self._windows(batch)
        total, wanted = prod(windows.shape[:3]), int(np.ceil(self._wanted * len(batch)))
        drawn = self._random.permutation(total)[:wanted]
        patches = windows[np.unravel_index(np.sort(drawn), windows.shape[:3])]
        depth = 1 if self.layer.op.code == "DEPTHWISE_CONV_2D" else self.layer.shape[-1]
        taps = prod(windows.shape[3:5])
        grouped = patches.reshape(len(patches), taps, -1, depth).transpose(2, 0, 1, 3)
        self._waiting.append(grouped.reshape(len(grouped), len(patches), -1))
        if sum(patches.shape[1] for patches in self._waiting) >= _PATCHES_AT_ONCE:
            self._sum_up()

    @property
    def are_usable(self) -> bool:
        self._sum_up()
        return self.patches > 1 and all(np.isfinite(each).all() for each in self._products)

    @property
    def mean(self) -> Array:
        """[group, term]"""
        return np.asarray(self._origin[:, 0] + self._sums / self.patches)

    def covariances(self) -> Iterator[Array]:
        """[group, term, term] for each span."""
        offset = (self._sums / self.patches).astype(np.float32)
        for span, products in zip(self.spans, self._products, strict=True):
            yield products / self.patches - offset[:, span, None] * offset[:, None, span]

    def _windows(self, batch: Array) -> Array:
        """[image, row, column, tap row, tap column, channel]"""
        op, shape = self.layer.op, self.layer.shape
        if op.code == "FULLY_CONNECTED":
            return batch.reshape(-1, 1, 1, 1, 1, shape[-1])
        return Window.of(op.options, *shape[1:3]).slide(batch.reshape(-1, *batch.shape[-3:]))

    def _sum_up(self) -> None:
        if not self._waiting:
            return
        patches, self._waiting = np.concatenate(self._waiting, axis=1), []
        with np.errstate(all="ignore"):
            if not self.patches:  # Products about a point near the mean keep their precision.
                self._origin = patches.mean(1, keepdims=True)
                widths = (span.stop - span.start for span in self.spans)
                self._products = [np.zeros((len(patches), n, n), np.float32) for n in widths]
            patches -= self._origin
            self.patches += patches.shape[1]
            self._sums = self._sums + patches.sum(1, dtype=np.float64)
            for span, products in zip(self.spans, self._products, strict=True):
                products += patches[..., span].mT @ patches[..., span]


def moments_for(layers: Sequence[Layer], samples: int) -> dict[Place, Moments]:
    """Empty ones, for the layers whose weights can be fitted to their input."""
    fitting = [x for x in layers if x.op.code != "TRANSPOSE_CONV" and not x.shares_weights]
    terms = sum(layer.weights.shape[1] for layer in fitting)
    width = max(min(_MEMORY // (4 * terms + 1), _WIDEST), _NARROWEST)
    return {layer.place: Moments(layer, samples, width) for layer in fitting}

"""Seeded samples: uniform over a quantized type, standard normal for floats, indices in range."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Graph, Tensor
from kernels_ref.step import Values
from workbench.inputs.samples.base import Samples
from workbench.inputs.samples.domains import Domain, Domains
from workbench.support.errors import InputError

MAX_ELEMENTS = 1 << 28
"""In one sample of all inputs together."""

_PLAIN_INTEGERS = (-100, 100)
"""For wide integers without a scale: far from overflow, even in a sum of products."""

_COLOURS = 4
"""The longest axis that is taken to hold colours."""

Draw = Callable[["np.random.Generator"], Array]


class GeneratedSamples(Samples):
    seed: int

    def __init__(
        self,
        graph: Graph,
        count: int,
        seed: int,
        graphs: Sequence[Graph] = (),
        varied: bool = False,
    ) -> None:
        """`graphs` are the model's, so that an index can be followed into those that are called."""
        if count < 1:
            raise InputError(f"The number of samples must be at least 1, not {count}.")
        if seed < 0:
            raise InputError(f"The seed must be 0 or more, not {seed}.")
        elements = sum(graph.tensors[index].size for index in set(graph.inputs))
        if elements > MAX_ELEMENTS:
            raise InputError(
                f"One sample of this model's inputs has {elements:,} elements; the limit for "
                f"generated samples is {MAX_ELEMENTS:,}."
            )
        self.count, self.seed, self.varied = count, seed, varied
        self._graph, self._graphs = graph, graphs
        domains = Domains(graph, graphs)
        self._draws = {index: _draw_for(graph, index, domains) for index in graph.inputs}
        for index in graph.inputs if varied else ():
            tensor = graph.tensors[index]
            is_real = tensor.is_quantized or tensor.dtype.is_float
            if is_real and not _is_symmetric_weight(graph, index):
                self._draws[index] = partial(_varied, tensor)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Pickled for a cluster, they are their seed."""
        return type(self), (self._graph, self.count, self.seed, self._graphs, self.varied)

    def read(self, start: int, stop: int) -> Values:
        values = {}
        for position, (index, draw) in enumerate(self._draws.items()):
            tensor = self._graph.tensors[index]
            values[index] = np.empty((stop - start, *tensor.shape), tensor.dtype.numpy)
            for k in range(start, stop):
                # A stream for each sample and input, so neither depends on what else is drawn.
                values[index][k - start, ...] = draw(
                    np.random.default_rng([self.seed, k, position])
                )
        return values


def _draw_for(graph: Graph, index: int, domains: Domains) -> Draw:
    tensor = graph.tensors[index]
    dtype, shape = tensor.dtype, tensor.shape
    if _is_symmetric_weight(graph, index):
        return lambda rng: rng.integers(-127, 128, shape, np.int8).view(dtype.numpy)
    if dtype.is_integer:
        domain = None if tensor.is_quantized else domains.of(index)
        return _within(domain, tensor) if domain else _uniform(tensor)
    if dtype is DType.BOOL:
        return lambda rng: rng.integers(0, 2, shape, np.uint8)
    if dtype.is_float:
        wide = np.float64 if dtype is DType.FLOAT64 else np.float32
        return lambda rng: rng.standard_normal(shape, wide)
    if dtype is DType.BFLOAT16:
        return lambda rng: rng.standard_normal(shape, np.float32).view(np.uint32) >> 16
    if dtype.numpy.kind == "c":
        return lambda rng: rng.standard_normal((*shape, 2)) @ np.array([1, 1j])
    if dtype is DType.STRING:
        return lambda rng: _words(rng, shape)
    raise InputError(
        f'Samples cannot be generated for "{graph.keys[index]}", an input of type {dtype}. '
        "Give your own with --input."
    )


def _is_symmetric_weight(graph: Graph, index: int) -> bool:
    """The specification keeps −128 out of weights, and some kernels overflow on it."""
    dtype = graph.tensors[index].dtype
    layer_inputs = {
        graph.tensors[op.inputs[0]].dtype
        for op in graph.ops
        if op.code in ("CONV_2D", "FULLY_CONNECTED") and op.inputs[1:2] == (index,)
    }
    # Under a float input, LiteRT reads uint8 weights as int8.
    is_legacy = dtype is DType.UINT8 and DType.FLOAT32 in layer_inputs
    return is_legacy or (dtype is DType.INT8 and bool(layer_inputs))


def _uniform(tensor: Tensor) -> Draw:
    low, high = tensor.dtype.limits
    held, size = tensor.dtype.numpy, tensor.size
    if tensor.dtype.bits > 8 and not tensor.is_quantized:
        low, high = max(low, _PLAIN_INTEGERS[0]), _PLAIN_INTEGERS[1]
    elif tensor.dtype.bits >= 8:
        words = -(-size * held.itemsize // 8)  # raw bits are several times faster than `integers`
        return lambda rng: (
            rng.bit_generator.random_raw(words).view(held)[:size].reshape(tensor.shape)
        )
    return lambda rng: rng.integers(low, high, tensor.shape, held, endpoint=True)


def _varied(tensor: Tensor, rng: "np.random.Generator") -> Array:
    """Patches of many sizes, at a contrast of its own. A filter averages white noise away."""
    shape, share = tensor.shape, rng.uniform()
    grey = (*shape[:-1], 1) if len(shape) > 2 and shape[-1] <= _COLOURS else shape
    layers = (share * _patches(rng, grey) + (1 - share) * _patches(rng, shape) for _ in range(4))
    signal = np.asarray(sum(layers) * 2 ** rng.uniform(-1.5, 1.5))
    if tensor.dtype.is_float:
        return signal
    low, high = tensor.dtype.limits
    return np.asarray(np.clip(np.rint((low + high + signal * (high - low)) / 2), low, high))


def _patches(rng: "np.random.Generator", shape: Shape) -> Array:
    """Uniform over ±1, and constant over boxes of one random size."""
    counts = [n if n <= _COLOURS else round(n ** rng.uniform()) for n in shape]
    positions = (np.arange(n) * count // max(n, 1) for n, count in zip(shape, counts, strict=True))
    return np.asarray(rng.uniform(-1, 1, counts)[np.ix_(*positions)])


def _within(domain: Domain, tensor: Tensor) -> Draw:
    lowest, highest = tensor.dtype.limits
    limits = max(lowest, -(1 << 62)), min(highest, 1 << 62)
    low, high = (
        np.resize(np.clip(bound, *limits), tensor.shape)
        if np.ndim(bound)
        else np.clip(bound, *limits)
        for bound in (domain.low, domain.high)
    )
    return lambda rng: rng.integers(low, np.maximum(low, high), tensor.shape, endpoint=True)


def _words(rng: "np.random.Generator", shape: Shape) -> Array:
    letters = rng.integers(ord("a"), ord("z"), (*shape, 8), np.uint8, endpoint=True)
    letters[np.arange(8) >= rng.integers(1, 8, (*shape, 1), endpoint=True)] = 0
    return letters.view("S8").reshape(shape).astype(object)

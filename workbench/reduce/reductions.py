"""Smaller specimens to try, the boldest first. Any may turn out invalid or lose the difference."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from flatbuf.dtype import Shape
from flatbuf.model import ABSENT
from flatbuf.roles import bias_of
from kernels_ref.accumulated import Accumulated
from kernels_ref.layout.windows import Window
from kernels_ref.operand import Format
from workbench.reduce.specimen import Specimen

Reduction = Callable[[], Specimen]

# Axes that must be cut together, as {input's position: axis}. Summed ones vanish.
_KEPT: Mapping[str, list[dict[int, int]]] = {
    "CONV_2D": [{1: 0, 2: 0}, {0: 0}, {0: 1}, {0: 2}],
    "DEPTHWISE_CONV_2D": [{0: 3, 1: 3, 2: 0}, {0: 0}, {0: 1}, {0: 2}],
    "FULLY_CONNECTED": [{1: 0, 2: 0}, {0: 0}, {0: -2}],
    "BATCH_MATMUL": [{0: 0, 1: 0}, {0: 0}, {0: -2}, {1: -1}, {0: -1}, {1: -2}],
    "TRANSPOSE_CONV": [{2: 3, 1: 3}],
}
_SUMMED: Mapping[str, list[dict[int, int]]] = {
    "CONV_2D": [{0: 3, 1: 3}, {0: 1, 1: 1}, {0: 2, 1: 2}],
    "DEPTHWISE_CONV_2D": [{0: 1, 1: 1}, {0: 2, 1: 2}],
    "FULLY_CONNECTED": [{0: -1, 1: 1}],
    "BATCH_MATMUL": [{0: -1, 1: -2}, {0: -1, 1: -1}, {0: -2, 1: -2}],
}
_FINEST_PARTS = 16


def reductions(specimen: Specimen, worst: Shape) -> Iterator[Reduction]:
    """`worst` is the index of the output element to hold on to."""
    if specimen.samples > 1:
        yield lambda: replace(specimen, inputs={i: x[1:] for i, x in specimen.inputs.items()})
        return
    op = specimen.op
    if op.code in ("CONV_2D", "DEPTHWISE_CONV_2D") and max(specimen.outcome.shape[:3]) > 1:
        yield partial(_one_pixel, specimen, worst)
    kept = (
        [_by_tensor(specimen, group) for group in _KEPT[op.code]]
        if op.code in _KEPT
        else _aligned(specimen)
    )
    for axes in kept:
        for keep in _parts(specimen, axes):
            yield partial(specimen.cropped, axes, keep)
    for axes in (_by_tensor(specimen, group) for group in _SUMMED.get(op.code, ())):
        for keep in _parts(specimen, axes):
            yield partial(_rebalanced, specimen, worst, partial(specimen.cropped, axes, keep))
    yield from _plainer_values(specimen)


def _by_tensor(specimen: Specimen, group: Mapping[int, int]) -> dict[int, int]:
    inputs, tensors = specimen.op.inputs, specimen.graph.tensors
    present = {inputs[at]: axis for at, axis in group.items() if at < len(inputs)}
    return {
        index: axis % len(tensors[index].shape)
        for index, axis in present.items()
        if index != ABSENT and tensors[index].shape
    }


def _aligned(specimen: Specimen) -> list[dict[int, int]]:
    """For any operator: each axis of its largest input, with the axes that broadcast to it."""
    tensors = specimen.graph.tensors
    shapes = {i: tensors[i].shape for i in specimen.op.inputs if specimen.values(i) is not None}
    # Unquantized integer constants hold axes, shapes and paddings, not data.
    data = {
        i: shape
        for i, shape in shapes.items()
        if i in specimen.inputs or tensors[i].is_quantized or tensors[i].dtype.is_float
    }
    groups = []
    for back in range(max(map(len, data.values()), default=0), 0, -1):
        sizes = {i: shape[-back] for i, shape in data.items() if len(shape) >= back}
        groups.append({i: len(data[i]) - back for i in sizes if sizes[i] == max(sizes.values())})
    return groups


def _parts(specimen: Specimen, axes: Mapping[int, int]) -> Iterator[slice]:
    """Either half; then ever less is cut from either end."""
    sizes = {specimen.graph.tensors[index].shape[axis] for index, axis in axes.items()}
    size = sizes.pop() if len(sizes) == 1 else 0
    cut = size // 2
    while cut:
        yield from (slice(0, size - cut), slice(cut, size))
        cut //= 2


def _one_pixel(specimen: Specimen, worst: Shape) -> Specimen:
    """Only the window that one output pixel sees, its padding written out."""
    x, weights = (specimen.graph.tensors[index] for index in specimen.op.inputs[:2])
    window = Window.of(specimen.op.options, *weights.shape[1:3])
    source = specimen.op.inputs[0]
    taps = window.slide(specimen.inputs[source][0], Format(x).zero)[worst[:3]]
    plain = dict.fromkeys(("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"), 1)
    return specimen.with_values({source: taps[None, None]}, None, padding="VALID", **plain)


def _rebalanced(specimen: Specimen, worst: Shape, reduce: Reduction) -> Specimen:
    """Moves the dropped terms into the bias, so that the accumulator stays next to its tie."""
    reduced = reduce()
    before, after = (s.outcome.results[0] for s in (specimen, reduced))
    if (index := bias_of(specimen.op)) is None:
        return reduced
    bias = specimen.values(index)
    if bias is None or not isinstance(before, Accumulated) or not isinstance(after, Accumulated):
        return reduced
    lost = before.accumulator[worst[:-1]] - after.accumulator[worst[:-1]]
    return reduced.with_values({index: (bias + lost).astype(bias.dtype)})


def _plainer_values(specimen: Specimen) -> Iterator[Reduction]:
    """Sets runs of an input to its zero point, short of leaving nothing but zeros."""
    for index, values in specimen.inputs.items():
        if values.dtype.kind not in "iuf":
            continue
        zero = Format(specimen.graph.tensors[index]).zero
        busy = np.flatnonzero(values != zero)
        parts = 2
        while parts <= min(busy.size, _FINEST_PARTS):
            for part in np.array_split(busy, parts):
                plainer = values.copy()
                plainer.reshape(-1)[part] = zero
                yield partial(specimen.with_values, {index: plainer})
            parts *= 2

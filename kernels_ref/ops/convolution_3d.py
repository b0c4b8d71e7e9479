"""CONV_3D and CONV_3D_TRANSPOSE. LiteRT has them in float only, even in a quantized model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.bounds.roundoff import deep_sum_bound
from kernels_ref.layout.axes import integers, require_axes
from kernels_ref.layout.windows import Span
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded

_VOLUME = ("batch", "depth", "height", "width", "channels")
_Region = tuple[slice, ...]


@kernel("CONV_3D", types={0: FLOAT, 1: FLOAT})
def conv_3d(call: Call, x: Operand, weights: Operand, bias: Operand | None = None) -> Bounded:
    require_axes(x, *_VOLUME)
    require_axes(weights, "depth", "height", "width", "input channels", "output channels")
    spans, lengths = _spans(call, weights), x.shape[1:4]

    def gathered(x: Array, weights: Array) -> Array:
        padded = np.pad(x, [(0, 0), *map(Span.margins, spans, lengths), (0, 0)])
        return np.asarray(sum(padded[at] @ weights[tap] for tap, at in _taps(spans, lengths)))

    return _layer(call, gathered, x, weights, bias)


@kernel("CONV_3D_TRANSPOSE", types={2: FLOAT, 1: FLOAT})
def conv_3d_transpose(
    call: Call, output_shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None
) -> Bounded:
    require_axes(x, *_VOLUME)
    require_axes(weights, "depth", "height", "width", "output channels", "input channels")
    spans, lengths = _spans(call, weights), integers(output_shape, 5)[1:4]
    margins = list(zip(map(Span.margins, spans, lengths), lengths, strict=True))

    def spread(x: Array, weights: Array) -> Array:
        padded = np.zeros((len(x), *(sum(both) + n for both, n in margins), weights.shape[3]))
        for tap, at in _taps(spans, lengths):
            padded[at] += x @ weights[tap].T
        return padded[:, *(slice(before, before + n) for (before, _), n in margins)]

    return _layer(call, spread, x, weights, bias)


def _spans(call: Call, weights: Operand) -> list[Span]:
    return [Span.of(call.options, *pair) for pair in zip("dhw", weights.shape[:3], strict=True)]


def _taps(spans: Sequence[Span], lengths: Sequence[int]) -> Iterator[tuple[Shape, _Region]]:
    """Each tap, and the places of the padded volume that it meets."""
    for tap in np.ndindex(*(span.taps for span in spans)):
        yield tap, (slice(None), *map(_places, spans, tap, lengths))


def _places(span: Span, tap: int, length: int) -> slice:
    first = tap * span.dilation
    return slice(first, first + span.positions(length) * span.stride, span.stride)


def _layer(
    call: Call,
    sums: Callable[[Array, Array], Array],
    x: Operand,
    weights: Operand,
    bias: Operand | None,
) -> Bounded:
    inputs, w, offset = x.real(), weights.real(), bias.real() if bias else np.zeros(())
    total = sums(inputs, w)
    magnitude = sums(np.abs(inputs), np.abs(w)) + np.abs(offset)
    terms = w.size // total.shape[-1] + 1
    bound = deep_sum_bound(magnitude, np.abs(total) + np.abs(offset), terms, extra=2)
    return Bounded.of(call.output, total + offset, bound, call.activation)

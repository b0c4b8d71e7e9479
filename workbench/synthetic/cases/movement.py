"""Operators that move, pick or make values. Related ones share a generator."""

from collections.abc import Callable
from math import prod

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import DType, Shape
from flatbuf.model import Quant
from kernels_ref.registry import FLOAT, INT8S, INTEGERS, QUANTIZED
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.draw import between, chance, pick
from workbench.synthetic.sketch import Sketch

_Draw = Callable[[Generator, Sketch, Shape], Case]
_TYPES = (DType.INT8, *QUANTIZED, *FLOAT, DType.INT32)
_NO_INT16 = (*INT8S, *FLOAT, DType.INT32)
_families: dict[str, list[tuple[_Draw, tuple[DType, ...]]]] = {}


def _member(family: str, types: tuple[DType, ...] = _TYPES) -> Callable[[_Draw], _Draw]:
    def draw_member(rng: Generator) -> Case:
        member, its_types = pick(rng, _families[family])
        return member(rng, Sketch(rng, its_types), draw.shape(rng))

    def register(member: _Draw) -> _Draw:
        _families.setdefault(family, []).append((member, types))
        generator(family)(draw_member)
        return member

    return register


def _axis(rng: Generator, rank: int) -> int:
    return between(rng, -rank, rank - 1)


def _with(shape: Shape, axis: int, length: int) -> Shape:
    return tuple(length if at == axis % len(shape) else size for at, size in enumerate(shape))


@_member("reshape")
def reshape(rng: Generator, s: Sketch, shape: Shape) -> Case:
    sizes = [*rng.permutation(shape).tolist(), *[1] * between(rng, 0, 1)]
    if chance(rng, 0.5):
        sizes[_axis(rng, len(sizes))] = -1
    if chance(rng, 0.3):
        return s.case("RESHAPE", s.data(shape), new_shape=sizes)
    return s.case("RESHAPE", s.data(shape), s.integers(sizes))


@_member("reshape")
def squeeze(rng: Generator, s: Sketch, shape: Shape) -> Case:
    axis = _axis(rng, len(shape))
    return s.case("SQUEEZE", s.data(_with(shape, axis, 1)), squeeze_dims=[axis] * chance(rng, 0.6))


@_member("reshape")
def expand_dims(rng: Generator, s: Sketch, shape: Shape) -> Case:
    return s.case("EXPAND_DIMS", s.data(shape), s.integers(_axis(rng, len(shape) + 1)))


@_member("reorder")
def transpose(rng: Generator, s: Sketch, shape: Shape) -> Case:
    shape = (*shape, *draw.shape(rng, between(rng, 0, 1)))
    return s.case("TRANSPOSE", s.data(shape), s.integers(rng.permutation(len(shape))))


@_member("reorder")
def reverse(rng: Generator, s: Sketch, shape: Shape) -> Case:
    return s.case("REVERSE_V2", s.data(shape), s.integers([_axis(rng, len(shape))]))


@_member("reorder", (DType.UINT8, DType.INT16, *FLOAT, *INTEGERS))
def reverse_sequence(rng: Generator, s: Sketch, shape: Shape) -> Case:
    shape = (3, *shape)
    batch, time = rng.choice(len(shape), 2, replace=False).tolist()
    lengths = s.integers(rng.integers(1, shape[time] + 1, shape[batch]))
    return s.case("REVERSE_SEQUENCE", s.data(shape), lengths, batch_dim=batch, seq_dim=time)


@_member("repeat", _NO_INT16)
def tile(rng: Generator, s: Sketch, shape: Shape) -> Case:
    counts = s.integers(rng.integers(1, 4, len(shape)), pick(rng, INTEGERS))
    return s.case("TILE", s.data(shape), counts)


@_member("repeat")
def broadcast_to(rng: Generator, s: Sketch, shape: Shape) -> Case:
    source = tuple(pick(rng, (1, size)) for size in shape[between(rng, 0, len(shape) - 1) :])
    return s.case("BROADCAST_TO", s.data(source), s.integers(shape), version=3)


@_member("pad")
def pad(rng: Generator, s: Sketch, shape: Shape) -> Case:
    margins = s.integers(rng.integers(0, 3, (len(shape), 2)))
    if chance(rng, 0.5):
        return s.case("PADV2", s.data(shape), margins, s.stored((1,)))
    return s.case("PAD", s.data(shape), margins)


@_member("pad")
def mirror_pad(rng: Generator, s: Sketch, shape: Shape) -> Case:
    mode = pick(rng, ("REFLECT", "SYMMETRIC"))
    most = np.minimum(shape, 4) - (mode == "REFLECT")
    margins = rng.integers(0, most[:, None] + 1, (len(shape), 2))
    return s.case("MIRROR_PAD", s.data(shape), s.integers(margins), mode=mode)


@_member("slice")
def plain_slice(rng: Generator, s: Sketch, shape: Shape) -> Case:
    begin = rng.integers(0, shape)
    size = np.where(rng.random(len(shape)) < 0.3, -1, rng.integers(1, shape - begin + 1))
    kind = pick(rng, INTEGERS)
    return s.case("SLICE", s.data(shape), s.integers(begin, kind), s.integers(size, kind))


@_member("slice", (DType.INT8, DType.INT16, *FLOAT, *INTEGERS))
def dynamic_update_slice(rng: Generator, s: Sketch, shape: Shape) -> Case:
    update = tuple(between(rng, 1, size) for size in shape)
    begin = s.integers(rng.integers(-1, np.add(shape, 1)))
    return s.case("DYNAMIC_UPDATE_SLICE", s.data(shape), s.data(update), begin)


@_member("strided_slice")
def strided_slice(rng: Generator, s: Sketch, shape: Shape) -> Case:
    masks = dict.fromkeys(("begin", "end", "shrink_axis", "new_axis", "ellipsis"), 0)
    entries: list[tuple[int, int, int]] = []

    def add(mask: str | None, entry: tuple[int, int, int] = (0, 0, 1)) -> None:
        if mask:
            masks[mask] |= 1 << len(entries)
        entries.append(entry)

    has_offset, skipped = chance(rng, 0.15), between(rng, 0, 3 * len(shape))
    for axis, size in enumerate(shape):
        low, high = sorted(rng.choice(size + 1, 2, replace=False).tolist())
        step, shift = between(rng, 1, 3), size * chance(rng, 0.3)
        if has_offset:
            add(None, (low, high - low, step))
            continue
        if chance(rng, 0.1):
            add("new_axis")
        if axis == skipped:
            add("ellipsis")
        elif chance(rng, 0.15):
            add("shrink_axis", (low - shift, low - shift + 1, 1))
        else:
            backward = (high - 1 - shift, low - 1 - size, -step)
            forward = (low - shift, high + 5 * chance(rng, 0.2), step)
            add(pick(rng, (None, None, "begin", "end")), backward if chance(rng, 0.3) else forward)
    operands = [s.integers(column) for column in zip(*entries, strict=True)]
    options = {f"{name}_mask": bits for name, bits in masks.items()} | {"offset": has_offset}
    return s.case("STRIDED_SLICE", s.data(shape), *operands, outputs=None, **options)


@_member("concatenation", (DType.UINT8, *_TYPES))
def concatenation(rng: Generator, s: Sketch, shape: Shape) -> Case:
    axis, parts = _axis(rng, len(shape)), []
    for number in range(between(rng, 2, 4)):
        quant = s.quant
        if quant and s.dtype is DType.UINT8 and chance(rng, 0.7):
            quant = Quant.of(draw.scale(rng, quant.scale[0]), draw.zero_point(rng, s.dtype))
        parts.append(s.input(f"x{number}", s.dtype, _with(shape, axis, between(rng, 1, 9)), quant))
    return s.case("CONCATENATION", *parts, axis=axis)


@_member("split")
def pack(rng: Generator, s: Sketch, shape: Shape) -> Case:
    parts = [s.data(shape) for _ in range(between(rng, 1, 4))]
    return s.case("PACK", *parts, axis=_axis(rng, len(shape) + 1), values_count=len(parts))


@_member("split")
def split(rng: Generator, s: Sketch, shape: Shape) -> Case:
    axis, count = _axis(rng, len(shape)), between(rng, 2, 4)
    outputs, sizes = [s.output() for _ in range(count)], rng.integers(1, 5, count)
    if chance(rng, 0.3):
        x = s.data(_with(shape, axis, count))
        return s.case("UNPACK", x, outputs=outputs, axis=axis, num=count)
    if chance(rng, 0.5):
        x = s.data(_with(shape, axis, count * sizes[0]))
        return s.case("SPLIT", s.integers(axis), x, outputs=outputs, num_splits=count)
    x = s.data(_with(shape, axis, sizes.sum()))
    if chance(rng, 0.5):
        sizes[_axis(rng, count)] = -1
    operands = x, s.integers(sizes), s.integers(axis)
    return s.case("SPLIT_V", *operands, outputs=outputs, num_splits=count)


@_member("gather")
def gather(rng: Generator, s: Sketch, shape: Shape) -> Case:
    axis = _axis(rng, len(shape))
    shared = between(rng, 0, axis % len(shape))
    indices = rng.integers(0, shape[axis], (*shape[:shared], *[3] * between(rng, 0, 2)))
    operands = s.data(shape), s.integers(indices, pick(rng, INTEGERS))
    return s.case("GATHER", *operands, axis=axis, batch_dims=shared)


@_member("gather")
def gather_nd(rng: Generator, s: Sketch, shape: Shape) -> Case:
    depth = between(rng, 1, len(shape))
    indices = rng.integers(0, shape[:depth], (*[3] * between(rng, 0, 2), depth))
    return s.case("GATHER_ND", s.data(shape), s.integers(indices, pick(rng, INTEGERS)))


@_member("scatter", FLOAT)
def scatter_nd(rng: Generator, s: Sketch, shape: Shape) -> Case:
    depth = between(rng, 1, len(shape))
    indices = s.integers(rng.integers(0, shape[:depth], (5, depth)))
    return s.case("SCATTER_ND", indices, s.data((5, *shape[depth:])), s.integers(shape))


@_member("scatter", FLOAT)
def segment_sum(rng: Generator, s: Sketch, shape: Shape) -> Case:
    segments = np.cumsum([0, *rng.integers(0, 2, shape[0] - 1)])
    return s.case("SEGMENT_SUM", s.data(shape), s.integers(segments))


@_member("scatter", _NO_INT16)
def sparse_to_dense(rng: Generator, s: Sketch, shape: Shape) -> Case:
    flat = np.unique(rng.integers(0, prod(shape), 5))
    indices = s.integers(np.transpose(np.unravel_index(flat, shape)))
    return s.case("SPARSE_TO_DENSE", indices, s.integers(shape), s.data(flat.shape), s.stored())


@_member("scatter", _NO_INT16)
def one_hot(rng: Generator, s: Sketch, shape: Shape) -> Case:
    indices, axis = s.integers(rng.integers(-1, 6, shape)), between(rng, -1, len(shape))
    return s.case("ONE_HOT", indices, s.integers(5), s.data(()), s.data(()), axis=axis)


@_member("scatter", _NO_INT16)
def diagonal(rng: Generator, s: Sketch, shape: Shape) -> Case:
    if chance(rng, 0.5):
        return s.case("MATRIX_DIAG", s.data(shape))
    return s.case("MATRIX_SET_DIAG", s.data((*shape, shape[-1])), s.data(shape))


@_member("blocks", _NO_INT16)
def depth_blocks(rng: Generator, s: Sketch, shape: Shape) -> Case:
    side, (batch, rows, columns, depth) = between(rng, 2, 3), draw.shape(rng, 4, 3)
    if chance(rng, 0.5):
        x = s.data((batch, rows * side, columns * side, depth))
        return s.case("SPACE_TO_DEPTH", x, block_size=side)
    return s.case(
        "DEPTH_TO_SPACE", s.data((batch, rows, columns, depth * side**2)), block_size=side
    )


@_member("blocks")
def batch_blocks(rng: Generator, s: Sketch, shape: Shape) -> Case:
    rank, batch = between(rng, 1, 2), between(rng, 1, 2)
    sides, counts = rng.integers(1, 4, rank), rng.integers(3, 6, rank)
    margins = rng.integers(0, 2, (rank, 2))
    operands = s.integers(sides), s.integers(margins)
    if chance(rng, 0.5):
        x = s.data((batch, *(sides * counts - margins.sum(1)), shape[-1]))
        return s.case("SPACE_TO_BATCH_ND", x, *operands)
    return s.case(
        "BATCH_TO_SPACE_ND", s.data((batch * sides.prod(), *counts, shape[-1])), *operands
    )


@_member("search")
def top_k(rng: Generator, s: Sketch, shape: Shape) -> Case:
    outputs = [s.output(), s.output(DType.INT32)]
    return s.case("TOPK_V2", s.data(shape), s.integers(between(rng, 1, shape[-1])), outputs=outputs)


@_member("search")
def unique(rng: Generator, s: Sketch, shape: Shape) -> Case:
    """One sample, since the length of the output depends on it."""
    x, index_type = s.data(shape[-1:]), pick(rng, INTEGERS)
    outputs = [s.output(), s.output(index_type)]
    s.op("UNIQUE", [x], outputs, idx_out_type=index_type)
    return Case(s.model(outputs), {x: rng.choice(draw.values(rng, s.dtype, (9,)), (1, shape[-1]))})


@_member("search", (DType.BOOL,))
def where(rng: Generator, s: Sketch, shape: Shape) -> Case:
    x, output = s.data(shape), s.output(DType.INT64)
    s.op("WHERE", [x], [output])
    return Case(s.model([output]), {x: draw.values(rng, s.dtype, (1, *shape))})


@_member("search", FLOAT)
def bucketize(rng: Generator, s: Sketch, shape: Shape) -> Case:
    boundaries, outputs = np.sort(rng.standard_normal(4)), [s.output(DType.INT32)]
    return s.case("BUCKETIZE", s.data(shape), outputs=outputs, boundaries=boundaries)


@_member("make", (*FLOAT, *INTEGERS))
def make(rng: Generator, s: Sketch, shape: Shape) -> Case:
    code = pick(rng, ("SHAPE", "RANK", "ZEROS_LIKE", "FILL", "BROADCAST_ARGS"))
    if code == "FILL":
        return s.case(code, s.integers(shape), s.data(()))
    if code == "ZEROS_LIKE":
        return s.case(code, s.data(shape))
    outputs = [s.output(DType.INT32)]
    if code == "BROADCAST_ARGS":
        return s.case(code, s.integers(shape), s.integers([3, *[1] * len(shape)]), outputs=outputs)
    options = {"out_type": "INT32"} if code == "SHAPE" else {}
    return s.case(code, s.data(shape), outputs=outputs, **options)


@_member("make", (*FLOAT, DType.INT32))
def arange(rng: Generator, s: Sketch, shape: Shape) -> Case:
    start, step = rng.uniform(-9, 9), rng.uniform(1, 4) * pick(rng, (-1, 1))
    ends = {"start": start, "limit": start + step * (shape[-1] + 1), "step": step}
    return s.case("RANGE", *(s.constant(name, end, dtype=s.dtype) for name, end in ends.items()))


@_member("make", (DType.INT16, DType.INT32, *FLOAT))
def bitcast(rng: Generator, s: Sketch, shape: Shape) -> Case:
    target = pick(rng, (DType.UINT8, DType.INT16, DType.INT32, DType.INT64))
    parts = target.bits // s.dtype.bits
    x = s.data((*shape, parts) if parts > 1 else shape)
    return s.case("BITCAST", x, outputs=[s.output(target)])

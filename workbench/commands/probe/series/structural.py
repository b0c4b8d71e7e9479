"""Operators that are probed with random values: rows, reductions, windows, moves and cells."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import product

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import DType, Shape
from flatbuf.model import Quant
from kernels_ref.registry import INT8S, QUANTIZED
from workbench.commands.probe.series.parts import (
    Series,
    class_of,
    drawn,
    kindred_scales,
    one_operator,
    quant,
    step_for,
)
from workbench.runtimes.profiles.operator_class import COMPARISONS
from workbench.runtimes.profiles.profile import OperatorClass
from workbench.synthetic import draw
from workbench.synthetic.case import Case, draw_case

INT8, UINT8, INT16 = DType.INT8, DType.UINT8, DType.INT16
_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_CELLS = {_LSTM: ("lstm", 120), "SVDF": ("svdf", 24)}
"""Each operator's fuzz generator, and how many cases to draw from it."""
_CELL_SEED = 1 << 20
"""Apart from the seeds that people fuzz with, so that fuzzing is a fair test of a profile."""
_LSTM_CLASSES = ((), ("peephole",), ("norm or projection",), ("peephole", "norm or projection"))
_ALIGNMENTS: tuple[dict[str, bool], ...] = (
    {},
    {"align_corners": True},
    {"half_pixel_centers": True},
)


def series() -> Iterator[Series]:
    softmaxes = [(x, x) for x in QUANTIZED] + [(x, INT16) for x in INT8S]
    rows = [("SOFTMAX", *types) for types in softmaxes]
    rows += [(code, x, x) for code, x in product(("LOG_SOFTMAX", "L2_NORMALIZATION"), INT8S)]
    for (code, x, y), shape in product(rows, ((4096, 3), (64, 63))):
        yield drawn(code, partial(_rows, code, x, y, shape))
    for code, x in product(("MEAN", "SUM"), QUANTIZED):
        for axes, keep_dims in (((1, 2), True), ((1, 2), False), ((2,), False)):
            yield drawn(code, partial(_reduction, code, x, axes, keep_dims))
    for x in (INT8, INT16):
        yield drawn("REDUCE_PROD", partial(_reduction, "REDUCE_PROD", x, (2,), False))
    for x in QUANTIZED:
        for code in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
            yield drawn(code, partial(_pool, code, x, "NONE"))
        yield drawn("MAX_POOL_2D", partial(_pool, "MAX_POOL_2D", x, "RELU_N1_TO_1"))
        yield drawn("CONCATENATION", partial(_concatenation, x, False))
        yield drawn("SPACE_TO_BATCH_ND", partial(_space_to_batch, x))
        for code in COMPARISONS:
            yield drawn(code, partial(_comparison, code, x))
        for code, alignment in product(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _ALIGNMENTS):
            yield drawn(code, partial(_resize, code, x, alignment))
    yield drawn("CONCATENATION", partial(_concatenation, UINT8, True))
    for code, traits in [*product([_LSTM], _LSTM_CLASSES), ("SVDF", ())]:
        yield Series(code, partial(_cells, OperatorClass(code, "int8", traits)))


def _rows(code: str, x: DType, y: DType, shape: Shape, rng: Generator) -> Case:
    low, high = y.limits
    outputs = {
        "SOFTMAX": Quant.of(2.0**-15) if x is INT16 else Quant.of(2.0**-y.bits, low),
        "LOG_SOFTMAX": Quant.of(1 / 16, high),
        "L2_NORMALIZATION": Quant.of(1 / 128, low + 128),
    }
    scale = step_for(x, rng.uniform(1, 6))
    if code == "LOG_SOFTMAX":  # A lone peak leaves the others at odd multiples of half a step.
        scale = draw.pick(rng, (3, 5, 7)) / 32 * (1 + 2.0**-22 * draw.between(rng, -3, 3))
    values = draw.values(rng, x, (1, *shape))
    return one_operator(code, [(values, quant(rng, x, scale))], (y, shape, outputs[code]))


def _reduction(code: str, x: DType, axes: Shape, keep_dims: bool, rng: Generator) -> Case:
    shape = (24, draw.between(rng, 2, 3), 2, 63)
    before, after = kindred_scales(rng, step_for(x), 2)
    after *= {"MEAN": 1, "SUM": 4, "REDUCE_PROD": 6}[code]
    inputs = [(draw.values(rng, x, (1, *shape)), quant(rng, x, before))]
    output = x, np.empty(shape, bool).any(axes, keepdims=keep_dims).shape, quant(rng, x, after)
    return one_operator(code, inputs, output, axes, keep_dims=keep_dims)


def _pool(code: str, x: DType, activation: str, rng: Generator) -> Case:
    """With a scale of 2, RELU_N1_TO_1 ends on ties."""
    shape, held_as = (1, 4, 4, 63), quant(rng, x, 2.0)
    window = {"filter_height": 2, "filter_width": 3, "padding": "SAME"}
    inputs, output = [(draw.values(rng, x, (1, *shape)), held_as)], (x, shape, held_as)
    return one_operator(code, inputs, output, fused_activation_function=activation, **window)


def _concatenation(x: DType, rescales: bool, rng: Generator) -> Case:
    quants = [quant(rng, x, scale) for scale in kindred_scales(rng, step_for(x), 3)]
    *parts, y = quants if rescales else quants[:1] * 3
    inputs = [(draw.values(rng, x, (1, 16, 63)), part) for part in parts]
    return one_operator("CONCATENATION", inputs, (x, (16, 126), y), axis=1)


def _space_to_batch(x: DType, rng: Generator) -> Case:
    held_as = quant(rng, x, step_for(x))
    inputs, output = [(draw.values(rng, x, (1, 1, 3, 2, 5)), held_as)], (x, (4, 2, 2, 5), held_as)
    return one_operator("SPACE_TO_BATCH_ND", inputs, output, (2, 2), ((0, 1), (1, 1)))


def _comparison(code: str, x: DType, rng: Generator) -> Case:
    scales = kindred_scales(rng, step_for(x), 2)
    inputs = [(draw.values(rng, x, (1, 64, 63)), quant(rng, x, scale)) for scale in scales]
    return one_operator(code, inputs, (DType.BOOL, (64, 63), None))


def _resize(code: str, x: DType, alignment: dict[str, bool], rng: Generator) -> Case:
    """One axis is long, since the rules' positions drift apart along it."""
    long = draw.between(rng, 100, 400), draw.between(rng, 300, 900)
    shape, size, held_as = (1, 3, long[0], 3), (7, long[1]), quant(rng, x, step_for(x))
    inputs = [(draw.values(rng, x, (1, *shape)), held_as)]
    return one_operator(code, inputs, (x, (1, *size, 3), held_as), size, **alignment)


def _cells(op_class: OperatorClass) -> Iterator[Case]:
    return iter(_cells_by_op_class(op_class.operator)[op_class])


@cache
def _cells_by_op_class(code: str) -> dict[OperatorClass, list[Case]]:
    """A cell rounds so often that the fuzzer's random ones tell its rules apart."""
    found = defaultdict(list)
    generator, count = _CELLS[code]
    for number in range(count):
        model = draw_case(generator, _CELL_SEED, number).model
        x = model.graphs[0].tensors[0]
        if x.dtype is INT8:
            probe = Case(model, {0: draw.values(np.random.default_rng(0), INT8, (2, *x.shape))})
            found[class_of(probe)].append(probe)
    return found

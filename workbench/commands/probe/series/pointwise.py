"""Operators that work element by element.

Each attempt draws scales and works out every input, or every pair of 8-bit inputs, under every
rule. The runtime gets all of those, which names the rule, and then tensors filled with one
input on which two rules disagree, which shows where a vector loop hands over to its leftover.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Quant
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.registry import INT8S, QUANTIZED
from workbench.commands.probe.series import parts
from workbench.commands.probe.series.parts import ATTEMPTS, Series
from workbench.synthetic import draw
from workbench.synthetic.case import Case

INT8, UINT8, INT16, FLOAT32 = DType.INT8, DType.UINT8, DType.INT16, DType.FLOAT32
_SIGNED = (INT8, INT16)
_BINARY = ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "PRELU")
_TABULATED = ("ELU", "GELU", "EXP", "LOG")
_INVERSES: Mapping[str, Callable[[float], float]] = {
    "LOGISTIC": lambda y: math.log(y / (1 - y)),
    "TANH": math.atanh,
}

_PLAIN = (3, 1, 63)
"""Its last axis and its size leave another leftover for each vector width, and not the same."""
_ROW = (63,)
_ADD_BROADCASTS: Sequence[tuple[Shape, Shape]] = (
    ((5, 3, 17), (1,)),
    (_PLAIN, _ROW),
    (_PLAIN, (3, 1, 1)),
    ((2, 3, 21), (3, 21)),
    ((2, 3, 21), (2, 1, 1)),
    ((7, 2, 3), (2, 3)),
    ((7, 2, 3), (7, 1, 1)),
    ((3, 16, 3), (16, 3)),
    ((3, 8, 3), (3, 1, 1)),
    ((2, 2, 2, 63), (1, 2, 1, 63)),
)
"""One pair for each class of `operator_class._add_loops`."""


@dataclass(frozen=True, eq=False)
class _Kind:
    code: str
    x: DType
    y: DType
    options: Mapping[str, Any] = field(default_factory=dict)
    shrink: float = 1.0
    """A factor on the first input's scale."""
    scales: tuple[float, ...] = ()
    """Fixed scales: of the inputs and then the output, or of a sigmoid's input."""
    keeps_quant: bool = False
    """Whether the output has the input's scale and zero point."""

    @property
    def inputs(self) -> tuple[DType, ...]:
        if self.code not in _BINARY:
            return (self.x,)
        return self.x, INT8 if (self.code, self.x) == ("PRELU", INT16) else self.x


def series() -> Iterator[Series]:
    for kind in _kinds():
        yield Series(kind.code, partial(_exhaustive, kind))
        layouts: list[Sequence[Shape]] = [[_PLAIN] * len(kind.inputs)]
        if kind.code == "ADD" and kind.x in INT8S and kind.shrink == 1:
            layouts += _ADD_BROADCASTS
        elif kind.code in ("ADD", "SUB", "MUL") and kind.shrink == 1 and not kind.scales:
            layouts += [(_PLAIN, _ROW), (_PLAIN, (1,))]
        for shapes in layouts:
            yield Series(kind.code, partial(_filled, kind, shapes))


def _kinds() -> Iterator[_Kind]:
    def each(codes: str, types: Sequence[DType], **more: Any) -> Iterator[_Kind]:
        return (_Kind(code, x, x, **more) for code, x in product(codes.split(), types))

    yield from each("ADD SUB MUL DIV", QUANTIZED)
    yield from each("ADD SUB MUL", INT8S, shrink=2**-12)
    powers = (2.0**-12, 2.0**-14, 2.0**-12)
    yield from each("ADD SUB", [INT16], options={"pot_scale_int16": True}, scales=powers)
    yield from each("SQUARED_DIFFERENCE ABS NEG SQRT RSQRT EXP LOG", _SIGNED)
    yield from each("PRELU RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LOGISTIC TANH", QUANTIZED)
    yield from each("LOGISTIC TANH", [INT16], scales=(2.0**-12,))
    yield from each("RELU6", QUANTIZED, keeps_quant=True)
    yield from each("HARD_SWISH", INT8S)
    yield from each("ELU", [INT8])
    for approximate in (False, True):
        yield from each("GELU", QUANTIZED, options={"approximate": approximate})
    for alpha in (0.3, -0.3):
        yield from each("LEAKY_RELU", QUANTIZED, options={"alpha": alpha})
    yield from each("LEAKY_RELU", INT8S, options={"alpha": 0.001})
    yield from each("QUANTIZE", INT8S, shrink=2**-9.6)
    yield from (_Kind("QUANTIZE", x, y) for x, y in product((FLOAT32, *QUANTIZED), QUANTIZED))
    yield from (_Kind("DEQUANTIZE", x, FLOAT32) for x in QUANTIZED)


def _exhaustive(kind: _Kind) -> Iterator[Case]:
    yield _attempt(kind, 0).exhaustive


def _filled(kind: _Kind, shapes: Sequence[Shape]) -> Iterator[Case]:
    return (_attempt(kind, number).filled(shapes) for number in range(ATTEMPTS))


@dataclass(frozen=True, eq=False)
class _Attempt:
    kind: _Kind
    quants: Sequence[Quant | None]
    """Of the inputs, and then the output."""
    domain: Sequence[Array]
    """For each input, a row of values."""

    @cached_property
    def exhaustive(self) -> Case:
        return self._probe([row[np.newaxis] for row in self.domain])

    def filled(self, shapes: Sequence[Shape]) -> Case:
        rng, inputs = np.random.default_rng(0), []
        for row, telling, shape in zip(self.domain, self._telling, shapes, strict=True):
            uniform = [np.full(shape, value, row.dtype) for value in telling]
            inputs.append(np.stack([rng.choice(row, shape), *uniform]))
        return self._probe(inputs)

    @cached_property
    def _telling(self) -> list[Array]:
        """For each input, its values at one place where two rules disagree, for each such pair."""
        outcome = self.exhaustive.outcome
        outputs = (outcome.under(Arithmetic(rule)).reshape(-1) for rule in outcome.rules)
        apart = [first != second for first, second in combinations(outputs, 2)]
        places = sorted({int(where.argmax()) for where in apart if where.any()})
        return [row[places] for row in self.domain]

    def _probe(self, values: Sequence[Array]) -> Case:
        shape = np.broadcast_shapes(*(x.shape[1:] for x in values))
        inputs = list(zip(values, self.quants, strict=False))
        output = self.kind.y, shape, self.quants[-1]
        return parts.one_operator(self.kind.code, inputs, output, **self.kind.options)


@lru_cache(ATTEMPTS)
def _attempt(kind: _Kind, number: int) -> _Attempt:
    rng = parts.seeded(kind.code, number)
    quants = _quants(rng, kind)
    attempt = _Attempt(kind, quants, _domain(rng, kind, quants))
    return _with_an_entry_on_a_tie(rng, attempt) if kind.code in _TABULATED else attempt


def _quants(rng: Generator, kind: _Kind) -> list[Quant | None]:
    stored = kind.y if kind.x.is_float else kind.x
    *inputs, y = parts.kindred_scales(rng, parts.step_for(stored), len(kind.inputs) + 1)
    if kind.code in _INVERSES:
        return _sigmoid_quants(rng, kind, inputs[0])
    if kind.code == "NEG":  # Its kernel reads neither scale nor zero point.
        return [Quant.of(y)] * 2
    if kind.keeps_quant:
        return [parts.quant(rng, kind.x, y)] * 2
    if kind.code in ("MUL", "PRELU"):
        inputs[1] = 1 / (12 * draw.between(rng, 5, 12) * 2 ** (kind.inputs[1].bits - 8))
    elif kind.code == "DIV":
        y = inputs[0] / inputs[1] * draw.between(rng, 6, 12) / 2 ** (stored.bits - 1)
    elif kind.code in ("ADD", "SUB", "SQUARED_DIFFERENCE"):
        y *= 2
    elif kind.code.startswith("RELU"):  # Their clamp would leave few values.
        *inputs, y = (scale / 6 for scale in (*inputs, y))
    elif not kind.y.is_float:
        y *= 2.0 ** (stored.bits - kind.y.bits) if kind.y.bits < stored.bits else 1
    scales = kind.scales or (inputs[0] * kind.shrink, *inputs[1:], y)
    types = [*kind.inputs, kind.y]
    return [parts.quant(rng, dtype, scale) for dtype, scale in zip(types, scales, strict=True)]


def _sigmoid_quants(rng: Generator, kind: _Kind, scale: float) -> list[Quant | None]:
    """The output's scale is prescribed, so the input's is chosen to put one result on a tie."""
    if kind.x is INT16:
        return [Quant.of(kind.scales[0] if kind.scales else scale), Quant.of(2.0**-15)]
    low = kind.y.limits[0]
    step, zero = (1 / 256, low) if kind.code == "LOGISTIC" else (1 / 128, low + 128)
    tie = 1 - (draw.between(rng, 4, 60) + 0.5) * step
    x = _INVERSES[kind.code](tie)
    return [parts.quant(rng, kind.x, x / round(x / scale)), Quant.of(step, zero)]


def _with_an_entry_on_a_tie(rng: Generator, attempt: _Attempt) -> _Attempt:
    x, y = attempt.quants
    assert y is not None
    steps = np.abs(attempt.exhaustive.outcome.ideal() - y.zero_point)
    chosen = steps.flat[np.abs(steps - rng.uniform(8, 90)).argmin()]
    moved = Quant.of(y.scale[0] * chosen / (np.floor(chosen) + 0.5), int(y.zero_point[0]))
    return replace(attempt, quants=[x, moved])


def _domain(rng: Generator, kind: _Kind, quants: Sequence[Quant | None]) -> list[Array]:
    """Every input that the operator is defined on; for an int16 pair, 65,536 of them."""
    x, last = quants[0], quants[-2]
    if x is None or last is None:
        return [_floats_at_ties(quants[-1])]
    every, *others = (np.arange(t.limits[0], t.limits[1] + 1, dtype=t.numpy) for t in kind.inputs)
    if kind.code in ("SQRT", "RSQRT", "LOG"):
        return [every[every > x.zero_point]]
    if not others:
        return [every[1:] if kind.code == "NEG" else every]
    (second,) = others
    if kind.code == "DIV":  # A small dividend meets the fault div-shift.
        every = every[np.abs(every - x.zero_point) > 2 ** (kind.x.bits - 3)]
        second = second[second != last.zero_point]
    if kind.x is INT16:
        return [every, rng.choice(second, every.size)]
    return [grid.reshape(-1) for grid in np.meshgrid(every, second)]


def _floats_at_ties(y: Quant | None) -> Array:
    assert y is not None
    ties = ((np.arange(-90, 90) + 0.5) * float(y.scale[0])).astype(np.float32)
    return np.concatenate([ties, *(np.nextafter(ties, np.float32(end)) for end in (-1e9, 1e9))])

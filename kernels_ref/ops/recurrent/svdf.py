"""SVDF: each filter remembers its last responses to the input, and a unit weighs them over time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from kernels_ref.bounds.propagation import along_last_axis, exactly, product, term, total
from kernels_ref.errors import InvalidOperator
from kernels_ref.families import Scaling
from kernels_ref.layout.axes import require_axes
from kernels_ref.notebook import note, notebook
from kernels_ref.numerics.dynamic_range import Quantizer
from kernels_ref.numerics.scales import (
    PRECISION_RULES,
    Precision,
    both_precisions,
    in_float32,
    in_float64,
)
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.recurrent.floating import (
    DYNAMIC_RULES,
    activated,
    quantizers,
    real_weights,
    weighted,
)
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded, Estimate, Stateful, Variants
from kernels_ref.rounding import BASELINE, Multiplier, double
from kernels_ref.rules import Rule, by_name

_STATE = 4
_WRAPS = "the sum over time wraps round in its 32-bit accumulator"
_INTEGER_RULES = PRECISION_RULES | by_name(
    Rule("wrap32", summary=_WRAPS, fault=True),
    Rule("wrap32_m32", summary=f"{_WRAPS}; the multipliers are `double_m32`'s", fault=True),
)


@dataclass(frozen=True)
class _Memory:
    """The state, as [batch, filters, time] with the newest response last."""

    batch: int
    filters: int
    length: int
    units: int

    @classmethod
    def of(cls, call: Call, x: Operand, time: Operand, state: Operand) -> "_Memory":
        require_axes(x, "batch", "depth")
        require_axes(time, "filters", "memory")
        (filters, length), rank = time.shape, call.options["rank"]
        if rank < 1 or filters % rank:
            raise InvalidOperator(f"the rank, {rank}, must divide the {filters} filters")
        if state.shape != (expected := (x.shape[0], filters * length)):
            raise InvalidOperator(
                f'the state "{state.tensor.name}" has the shape {list(state.shape)}; '
                f"it must be [batch, filters · memory] = {list(expected)}"
            )
        return cls(x.shape[0], filters, length, filters // rank)

    def pushed(self, state: Array, newest: Array) -> Array:
        older = state.reshape(self.batch, self.filters, self.length)[..., 1:]
        return np.concatenate([older, newest[..., None]], -1).reshape(self.batch, -1)

    def feeds(self, state: Callable[[], Array], time: Operand, index: Shape) -> dict[str, Array]:
        weights = time.values.reshape(self.units, -1)[index[1]]
        return {"memory": self.by_unit(state())[index], "time weights": weights}

    def by_unit(self, values: Array) -> Array:
        return values.reshape(self.batch, self.units, -1)


@kernel("SVDF", types=(DType.INT8,), rules=_INTEGER_RULES)
def integer_svdf(
    call: Call, x: Operand, feature: Operand, time: Operand, bias: Operand | None, state: Operand
) -> Stateful:
    memory, y = _Memory.of(call, x, time, state), call.output
    columns = feature.prepared("columns", lambda: feature.values.T.astype(np.float64))
    responses = (x.centred(np.float64) @ columns).astype(np.int64)

    def rescaled(precision: Precision, sums: Array, *scales: np.float32) -> Array:
        key = precision, scales
        return double(sums, call.prepared(key, lambda: precision(Multiplier.between(*scales))))

    def remembered(precision: Precision) -> Array:
        with notebook():  # Set aside: these steps are a filter's, not an output's.
            newest = rescaled(precision, responses, x.scale, feature.scale, state.scale)
        return memory.pushed(state.values, np.clip(newest + state.zero, *state.dtype.limits))

    def accumulator(precision: Precision) -> Array:
        products = (remembered(precision) - state.zero) * time.values.reshape(-1)
        return np.asarray(memory.by_unit(products).sum(-1) + (bias.values if bias else 0))

    def output(precision: Precision, *, wraps: bool = False) -> Array:
        # LiteRT insists on RELU here and then ignores it: converters put the zero point at −128.
        sums = note("accumulator", accumulator(precision))
        if wraps:
            sums = note("wrapped to 32 bits", sums.astype(np.int32).astype(np.int64))
        return rescaled(precision, sums, state.scale, time.scale, y.scale) + y.zero

    def real_output() -> Array:
        return accumulator(in_float64) * (float(state.scale) * float(time.scale))

    def scaling() -> Scaling:
        multiplier = Multiplier.between(state.scale, time.scale, y.scale)
        return Scaling(accumulator(in_float64), multiplier, y.zero, y.limits())

    def real_state() -> Array:
        return memory.pushed(state.real(), responses * (float(x.scale) * float(feature.scale)))

    feeds = partial(memory.feeds, lambda: remembered(in_float64), time)
    outputs, states = both_precisions(output), both_precisions(remembered)
    if time.prepared(call, lambda: _can_overflow(memory, time, bias, state)):
        for rule, precision in {"wrap32": in_float64, "wrap32_m32": in_float32}.items():
            outputs[rule] = partial(output, precision, wraps=True)
            states[rule] = partial(remembered, precision)
    return Stateful(
        Variants(y, outputs, real_output, feeds=feeds, last_stage=scaling),
        {_STATE: Variants(state, states, real_state)},
    )


def _can_overflow(memory: _Memory, time: Operand, bias: Operand | None, state: Operand) -> bool:
    reach = np.abs(time.values, dtype=np.int64).reshape(memory.units, -1).sum(-1)
    offset = np.abs(bias.values, dtype=np.int64) if bias else 0
    return bool(((reach << state.dtype.bits - 1) + offset >= 2**31).any())


@kernel("SVDF", types=FLOAT, rules=DYNAMIC_RULES)
def float_svdf(
    call: Call, x: Operand, feature: Operand, time: Operand, bias: Operand | None, state: Operand
) -> Stateful:
    memory = _Memory.of(call, x, time, state)

    @cache
    def remembered(quantize: Quantizer | None) -> Estimate:
        newest = total(weighted(exactly(x.values), feature, quantize))
        bound = memory.pushed(np.zeros(state.shape), np.asarray(newest.bound))
        return Estimate(memory.pushed(state.real(), newest.value), bound)

    def output(quantize: Quantizer | None) -> Estimate:
        each = product(remembered(quantize), exactly(real_weights(time).reshape(-1)))
        terms = Estimate(memory.by_unit(each.value), memory.by_unit(np.asarray(each.bound)))
        offset = exactly(bias.real()[:, None] if bias else 0)
        units = activated(total(along_last_axis(terms), term(offset)), call.activation)
        return Estimate(units.value[..., 0], np.asarray(units.bound)[..., 0])

    ways = quantizers(call, feature)
    feeds = partial(memory.feeds, lambda: remembered(ways[BASELINE]).value, time)
    return Stateful(
        Bounded(call.output, {rule: partial(output, ways[rule]) for rule in ways}, feeds=feeds),
        {_STATE: Bounded(state, {rule: partial(remembered, ways[rule]) for rule in ways})},
    )

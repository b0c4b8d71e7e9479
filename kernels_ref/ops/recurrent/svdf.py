"""SVDF: each filter remembers its last responses to the input, and a unit weighs them over time."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.axes import require_rank
from kernels_ref.dynamic_range import Quantizer
from kernels_ref.errors import InvalidOperator
from kernels_ref.notebook import note
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.recurrent.floating import (
    DYNAMIC_RULES,
    activated,
    quantizers,
    real_weights,
    weighted,
)
from kernels_ref.propagation import along_last_axis, exactly, product, term, total
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded, Estimate, Stateful, Variants
from kernels_ref.rounding import Multiplier, double
from kernels_ref.scales import PRECISION_RULES, Precision, both_precisions, in_float64

_STATE = 4


@dataclass(frozen=True)
class _Memory:
    """The state, as [batch, filters, time] with the newest response last."""

    batch: int
    filters: int
    length: int
    units: int

    @classmethod
    def of(cls, call: Call, x: Operand, time: Operand, state: Operand) -> "_Memory":
        require_rank(x, 2)
        require_rank(time, 2)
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

    def by_unit(self, values: Array) -> Array:
        return values.reshape(self.batch, self.units, -1)


@kernel("SVDF", types=(DType.INT8,), rules=PRECISION_RULES)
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
        newest = rescaled(precision, responses, x.scale, feature.scale, state.scale) + state.zero
        return memory.pushed(state.values, np.clip(newest, *state.dtype.limits))

    def accumulator(precision: Precision) -> Array:
        products = (remembered(precision) - state.zero) * time.values.reshape(-1)
        return np.asarray(memory.by_unit(products).sum(-1) + (bias.values if bias else 0))

    def output(precision: Precision) -> Array:
        # LiteRT insists on RELU here and then ignores it: converters put the zero point at −128.
        sums = note("accumulator", accumulator(precision))
        return rescaled(precision, sums, state.scale, time.scale, y.scale) + y.zero

    def real_output() -> Array:
        return accumulator(in_float64) * (float(state.scale) * float(time.scale))

    def real_state() -> Array:
        return memory.pushed(state.real(), responses * (float(x.scale) * float(feature.scale)))

    return Stateful(
        Variants(y, both_precisions(output), real_output),
        {_STATE: Variants(state, both_precisions(remembered), real_state)},
    )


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

    ways = quantizers(call, feature).items()
    return Stateful(
        Bounded(call.output, {rule: partial(output, how) for rule, how in ways}),
        {_STATE: Bounded(state, {rule: partial(remembered, how) for rule, how in ways})},
    )

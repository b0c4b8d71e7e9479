"""Tells a broken conversion from a coarse one: what no rounding of the float model would give.

Good methods move weights and biases by more than half a step, and get a smaller error for it. So
constants that are far from their partners are a fault only if the result is, too.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from flatbuf.roles import LAYERS, bias_of
from kernels_ref.operand import activation_range
from workbench.accuracy.constants import ConstantPair, constant_pairs
from workbench.accuracy.pairing import FUSED, RECTIFIERS, Pair, activation_of
from workbench.accuracy.reals import reach, real_constant, step_of
from workbench.accuracy.survey import Survey
from workbench.reports.figures import Breakage
from workbench.support.text import count

_FAR = 0.75
"""Steps, as an rms. Rounding to nearest gives 0.29, and never more than 0.5."""
_ROUNDED = 0.35
_EXCESS = 3
"""An error this many times what rounding the weights is expected to give is not theirs."""
_AUDIBLE = 10 ** (-30 / 20)
"""Of the signal's rms. No table or approximation in a kernel errs by this much."""

Found = tuple[Breakage, str]


def breakages(survey: Survey) -> dict[int, Found]:
    """By operand of the quantized model: what is wrong with the operator that produces it."""
    found = {
        index: fault
        for pair in survey.models.pairing.pairs
        for index in pair.outputs
        if pair.partners and index in survey.operands
        if (fault := next(_Inspection(survey, pair, index).faults(), None))
    }
    return dict(_dropped_rectifiers(survey)) | found


class _Inspection:
    def __init__(self, survey: Survey, pair: Pair, index: int) -> None:
        self._survey, self._pair, self._tally = survey, pair, survey.operands[index]
        self._op, self._graph = pair.step.op, pair.step.graph
        self._tensor = self._graph.tensors[index]
        self._step = step_of(self._tensor) or 0.0
        self._constants = list(constant_pairs(pair))

    def faults(self) -> Iterator[Found]:
        yield from self._activation()
        yield from self._lost_bias()
        for constant in self._constants:  # Weights come before their bias.
            yield from self._bias(constant) if constant.is_bias else self._values(constant)
        yield from self._result()

    def _activation(self) -> Iterator[Found]:
        ours, theirs = activation_of(self._op), activation_of(self._pair.partners[-1].op)
        if ours == theirs:
            return
        low, high = activation_range(ours)
        if escape := _escape(self._tensor, (low, high), theirs):
            yield "activation", f"The float model's {theirs} is lost: {escape}."
        elif self._tally.low < low - self._step or self._tally.high > high + self._step:
            yield (
                "activation",
                f"It has a {ours}, which cuts off values that the float model keeps.",
            )

    def _lost_bias(self) -> Iterator[Found]:
        partner, ours = self._pair.partners[0], bias_of(self._op)
        bias = (
            partner.constants.get(theirs) if (theirs := bias_of(partner.op)) is not None else None
        )
        stored = self._pair.step.constants.get(ours) if ours is not None else None
        if bias and (ours is None or (stored and not stored.values.any())):
            peak = float(np.abs(real_constant(partner.graph, bias)).max(initial=0))
            least = max([self._step, *(c.steps.max() for c in self._constants if c.is_bias)])
            if peak > least:
                what = "It has no bias" if ours is None else "Its bias is all zeros"
                yield "bias", f"{what}, but the float model's reaches {peak:.3g}."

    def _bias(self, bias: ConstantPair) -> Iterator[Found]:
        weights = next((c for c in self._constants if c.is_weights), None)
        data = self._graph.tensors[self._op.inputs[LAYERS[self._op.code].data]]
        if bias.stored.is_quantized and weights and (step := step_of(data)) and bias.ours.any():
            ratio = float(np.median(step * weights.steps[:, 0]) / np.median(bias.steps))
            if abs(ratio - 1) > 0.05 and self._has_excess:
                yield (
                    "scales",
                    f"Its input's scale times its weights' is {ratio:.3g} times its bias's, and "
                    "kernels take the two to be equal. One of the three scales is wrong.",
                )
        apart = np.abs(bias.ours - bias.theirs)
        if (apart > bias.steps).any() and self._has_excess:
            yield (
                "bias",
                f"Its bias differs from the float model's by up to {apart.max():.3g}, in channel "
                f"{apart.argmax()}. Rounding explains {bias.steps.flat[apart.argmax()] / 2:.2g}.",
            )

    def _values(self, constant: ConstantPair) -> Iterator[Found]:
        ours, theirs = constant.ours, constant.theirs
        if constant.was_clipped:
            theirs = theirs.clip(min(0, ours.min()), max(0, ours.max()))
            steps = _rms(constant.steps)
        else:
            steps = _rms(constant.coarse_steps)
        far = _rms(np.where(ours == theirs, 0, ours - theirs)) > _FAR * steps
        if not far.any():
            return
        what = "weights" if constant.is_weights else f'constant "{constant.stored.name}"'
        where = f" in {count(int(far.sum()), 'channel')} of {far.size:,}" * (far.size > 1)
        factors = _factors(constant, far)
        if factors is not None and (far.mean() >= 0.5 or self._has_excess):
            low, high = (f"{x:.2g}" for x in (factors.min(), factors.max()))
            by = low if low == high else f"{low} to {high}"
            yield "scales", f"The scales of its {what} are wrong{where}: {by} times the right ones."
        elif self._has_excess:
            yield (
                "weights",
                f"The values of its {what} are not the float model's{where}: no rounding moves "
                "them that far.",
            )

    def _result(self) -> Iterator[Found]:
        error, signal = self._tally.parts["output_rounding"].rms, self._tally.local.signal_rms
        is_off = error > max(2 * self._step, _AUDIBLE * signal)
        theirs = self._pair.partners[0].op.options
        options = [
            f"{name} is {value} here and {theirs[name]} there"
            for name, value in self._op.options.items()
            if theirs.get(name, value) != value and name != FUSED and "quantiz" not in name
        ]
        is_clipped = any(constant.was_clipped for constant in self._constants)
        if options and (is_off or (self._constants and not is_clipped and self._has_excess)):
            yield "options", f"It is not the float model's operator: {', '.join(options)}."
        elif is_off:
            size = f"{error / self._step:,.0f} steps" if self._step else f"{error / signal:.0%}"
            yield (
                "arithmetic",
                f"On the same inputs its result is {size} (rms) from the float operator's, which "
                "is not rounding. `workbench lint` finds scales that a kernel cannot take.",
            )

    @cached_property
    def _has_excess(self) -> bool:
        """Whether the error that its constants cause is more than rounding them would."""
        expected = _AUDIBLE * self._tally.local.signal_rms / _EXCESS
        for weights in (c for c in self._constants if c.is_weights):
            data = self._survey.accumulated.get(self._op.inputs[LAYERS[self._op.code].data])
            if data and weights.stored.dtype.is_integer:
                spread = np.sqrt(np.square(weights.coarse_steps).sum(1).mean() / 12)
                expected = float(spread) * data.signal_rms
        return self._tally.parts["weight_rounding"].rms > max(_EXCESS * expected, self._step / 2)


def _factors(constant: ConstantPair, rows: Array) -> Array | None:
    """For each of these rows, the factor that takes the float values to within rounding of ours."""
    ours, theirs, steps = constant.ours[rows], constant.theirs[rows], constant.steps[rows]
    factors = (ours * theirs).sum(1) / np.square(theirs).sum(1)
    left = _rms(((ours - factors[:, None] * theirs) / steps).reshape(1, -1))
    is_scaled = constant.stored.dtype.is_integer and (factors > 0).all() and left[0] <= _ROUNDED
    return factors if is_scaled else None


def _rms(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.square(rows).mean(1)))


def _escape(tensor: Tensor, clamp: tuple[float, float], activation: str) -> str | None:
    """How an operand gets past an activation that neither its clamp nor its range stands in for."""
    (low, high), (least, most) = reach(tensor, margin=-1), activation_range(activation)
    if max(low, clamp[0]) < least:
        return f"this output can fall below {least:g}"
    return f"this output can rise above {most:g}" if min(high, clamp[1]) > most else None


def _dropped_rectifiers(survey: Survey) -> Iterator[tuple[int, Found]]:
    """The float model has one on its own, and the quantized model has nothing in its place."""
    pairing, graph = survey.models.pairing, survey.models.quantized.graph
    replaced = {pairing.tensors.get(index) for step in pairing.lone for index in step.needs}
    ours = {partner: index for index, partner in reversed(pairing.tensors.items())}
    for step in pairing.lone_float:
        source = step.op.inputs[0] if step.op.code in RECTIFIERS else None
        readers = [op for op in step.graph.ops if source in op.inputs]
        if source in ours and source not in replaced and len(readers) == 1:
            index = ours[source]
            if escape := _escape(graph.tensors[index], (-np.inf, np.inf), step.op.code):
                yield index, ("activation", f"The float model's {step.op.code} is lost: {escape}.")

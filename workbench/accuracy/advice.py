"""Why an operand hurts, and what would help."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from flatbuf.roles import LAYERS, channel_axis
from workbench.accuracy.pairing import Pair
from workbench.accuracy.reals import is_packed, reach, real_constant, step_of
from workbench.accuracy.survey import Survey
from workbench.reports.figures import Cause, Part
from workbench.support.text import percent

_FIXED_RANGES = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")
_OUTLIER_GAP = 4
"""An outlier is this many times larger than every ordinary channel, which costs those two bits."""
_OUTLIER_SHARE = 1 / 8
_LITTLE_USED = 1 / 4


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    advice: str
    outliers: list[int] = field(default_factory=list)


class Adviser:
    """For one operand of the quantized model."""

    def __init__(self, survey: Survey, index: int) -> None:
        models = survey.models
        self._survey, self._index, self._tally = survey, index, survey.operands[index]
        self._tensor = models.quantized.graph.tensors[index]
        self._pair = next((pair for pair in models.pairing.pairs if index in pair.outputs), None)

    def diagnose(self, part: Part) -> Diagnosis:
        """`part` is the one with the largest effect on the outputs."""
        if self._pair and part == "weight_rounding":
            return self._weights(self._pair)
        if self._pair and part == "input_rounding":
            remedy = f"Keep its input in float, with {self._override('weight-only-int8')}."
            return self._input_outlier(self._pair, remedy) or Diagnosis(
                part, f"It quantizes its input as it runs. {remedy}"
            )
        scheme = "int16x8" if self._tensor.dtype.bits < 16 else "float"
        wider = self._override(scheme, self._sharing())
        if self._pair and self._pair.step.op.code in _FIXED_RANGES:
            return Diagnosis(part, f"Its output's range is fixed. Give it more bits, with {wider}.")
        return self._clipping() if part == "clipping" else self._output(wider)

    def _clipping(self) -> Diagnosis:
        tally, (low, high) = self._tally, reach(self._tensor, margin=0)
        return Diagnosis(
            "clipping",
            f"Its range, {low:.3g} to {high:.3g}, is too narrow: the float values run from "
            f"{tally.low:.3g} to {tally.high:.3g}, and {percent(tally.clipped / tally.elements)} "
            "are clipped. Calibrate on samples like these.",
        )

    def _output(self, wider: str) -> Diagnosis:
        tally, (low, high) = self._tally, reach(self._tensor, margin=0)
        if not self._tensor.is_quantized:
            return Diagnosis("output_rounding", "Its float arithmetic differs from its partner's.")
        if found := _outlier(
            tally.peaks,
            "output",
            "leaves the others few steps. Scale it down and the next layer's weights up, or "
            f"use {wider}.",
        ):
            return found
        if (used := (tally.high - tally.low) / (high - low)) < _LITTLE_USED:
            advice = f"The float values use {percent(used)} of its range. Calibrate on samples "
            return Diagnosis("output_rounding", f"{advice}like these, or use {wider}.")
        return Diagnosis("output_rounding", f"Its output needs more bits: use {wider}.")

    def _weights(self, pair: Pair) -> Diagnosis:
        step = pair.step
        constants = [step.constants[i] for i in step.op.inputs if i in step.constants]
        weights = max(constants, key=lambda constant: constant.values.size)
        tensor = weights.tensor
        if (source := step.graph.producers.get(step.graph.tensors.index(tensor))) is not None:
            tensor = step.graph.tensors[step.graph.ops[source].inputs[0]]
        if pair.has_other_weights:
            advice = "Its constants are far from the float model's. Check that they are the same."
            return Diagnosis("weight_rounding", advice)
        if _has_one_scale(tensor):
            real = np.abs(real_constant(step.graph, weights))
            axis = channel_axis(step.op, real.ndim) if step.op.code in LAYERS else 0
            peaks = np.moveaxis(real, axis, 0).reshape(real.shape[axis], -1).max(1)
            remedy = "Give each channel a scale of its own, as `workbench quantize` does."
            if step.op.code not in LAYERS or not LAYERS[step.op.code].per_channel:
                remedy = f"Use {self._override('float')}."
            return _outlier(peaks, "weights'", f"sets their one scale. {remedy}") or Diagnosis(
                "weight_rounding", f"Its weights share one scale. {remedy}"
            )
        eight_bits = "int8" if self._tensor.is_quantized else "dynamic-int8"
        wider = self._override(eight_bits if tensor.dtype.bits < 8 else "float")
        remedy = f"Its constants need more bits: use {wider}."
        return self._input_outlier(pair, remedy) or Diagnosis("weight_rounding", remedy)

    def _input_outlier(self, pair: Pair, remedy: str) -> Diagnosis | None:
        tallies = [self._survey.operands.get(index) for index in pair.inputs]
        if len(tallies) != 1 or not tallies[0]:
            return None
        return _outlier(tallies[0].peaks, "input", f"magnifies the rounding here. {remedy}")

    def _sharing(self) -> list[int]:
        """The operand and its readers' outputs. A reader left narrow would round it again."""
        graph = self._survey.models.quantized.graph
        found, carriers = [self._index], {self._index}
        for op in graph.ops:
            if carriers.intersection(op.inputs):
                found += op.outputs
                step = step_of(self._tensor)
                carriers.update(i for i in op.outputs if step_of(graph.tensors[i]) == step)
        return found

    def _override(self, scheme: str, operands: Sequence[int] = ()) -> str:
        """In the float model's terms, since that is what `quantize` is given."""
        models = self._survey.models
        graph, paired = models.floating.graph, models.pairing.tensors
        partners = {paired[index] for index in operands or [self._index] if index in paired}
        inputs = [graph.keys[index] for index in partners - graph.producers.keys()]
        made = partners & graph.producers.keys()
        ops = sorted({models.float_op_indices[graph.producers[index]] for index in made})
        options = (f"--override {shlex.quote(f'{what}={scheme}')}" for what in inputs + _runs(ops))
        return f"`quantize {' '.join(options)}`"


def _runs(indices: Sequence[int]) -> list[str]:
    runs = ([i for _, i in run] for _, run in groupby(enumerate(indices), lambda x: x[1] - x[0]))
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]


def _has_one_scale(tensor: Tensor) -> bool:
    is_matrix = len(tensor.shape) > 1
    return is_matrix and is_packed(tensor) and bool(tensor.quant and tensor.quant.scale.size == 1)


def _outlier(peaks: Array, whose: str, consequence: str) -> Diagnosis | None:
    """A few channels that stand far above all the rest."""
    if peaks.size < 4:
        return None
    order = np.argsort(-peaks, kind="stable")
    for few in range(max(1, int(peaks.size * _OUTLIER_SHARE)), 0, -1):
        least, ordinary = peaks[order[few - 1]], peaks[order[few]]
        if ordinary and least >= _OUTLIER_GAP * ordinary:
            more = f" (like {few - 1} more)" * (few > 1)
            finding = f"Its {whose} channel {order[0]}{more} is {peaks[order[0]] / ordinary:,.0f}"
            advice = f"{finding} times larger than the rest, and {consequence}"
            return Diagnosis("outlier_channel", advice, sorted(order[:few].tolist()))
    return None

"""Why an operand hurts, and what might help."""

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from flatbuf.roles import LAYERS, channel_axis
from workbench.accuracy.constants import stored_form
from workbench.accuracy.cures import Cure, Diagnosis, in_scheme, with_readers
from workbench.accuracy.pairing import Pair
from workbench.accuracy.reals import is_packed, reach, real_constant
from workbench.accuracy.survey import Survey
from workbench.reports.figures import Part
from workbench.support.text import percent

_FIXED_RANGES = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")
_OUTLIER_GAP = 4
"""An outlier is this many times larger than every ordinary channel, which costs those two bits."""
_OUTLIER_SHARE = 1 / 8
_LITTLE_USED = 1 / 4


class Diagnoser:
    """For one operand of the quantized model."""

    def __init__(self, survey: Survey, index: int) -> None:
        self._models = models = survey.models
        self._survey, self._index, self._tally = survey, index, survey.operands[index]
        self._tensor = models.quantized.graph.tensors[index]
        self._pair = next((pair for pair in models.pairing.pairs if index in pair.outputs), None)

    def diagnose(self, part: Part) -> Diagnosis:
        """`part` is the one with the largest effect on the outputs."""
        if self._pair and part == "weight_rounding":
            return self._weights(self._pair)
        if self._pair and part == "input_rounding":
            cures = in_scheme(self._models, [self._index], "weight-only-int8")
            return self._input_outlier(self._pair, cures) or Diagnosis(
                part, "It quantizes its input as it runs.", cures
            )
        schemes = ("int16x8", "float") if self._tensor.dtype.bits < 16 else ("float",)
        wider = in_scheme(self._models, with_readers(self._models, self._index), *schemes)
        if self._pair and self._pair.step.op.code in _FIXED_RANGES:
            return Diagnosis(part, "Its output's range is fixed, and its steps are coarse.", wider)
        return self._clipping() if part == "clipping" else self._output(wider)

    def _clipping(self) -> Diagnosis:
        tally, (low, high) = self._tally, reach(self._tensor, margin=0)
        return Diagnosis(
            "clipping",
            f"Its range, {low:.3g} to {high:.3g}, is too narrow: the float values run from "
            f"{tally.low:.3g} to {tally.high:.3g}, and {percent(tally.clipped / tally.elements)} "
            "are clipped.",
        )

    def _output(self, wider: list[Cure]) -> Diagnosis:
        tally, (low, high) = self._tally, reach(self._tensor, margin=0)
        if not self._tensor.is_quantized:
            return Diagnosis("output_rounding", "Its float arithmetic differs from its partner's.")
        consequence = "leaves the others few steps. Scale it down and the next layer's weights up."
        if found := _outlier(tally.peaks, "output", consequence, wider):
            return found
        if (used := (tally.high - tally.low) / (high - low)) < _LITTLE_USED:
            finding = f"The float values use only {percent(used)} of its range."
            return Diagnosis("output_rounding", finding, wider)
        return Diagnosis("output_rounding", "Its output needs more bits.", wider)

    def _weights(self, pair: Pair) -> Diagnosis:
        step, operand = pair.step, [self._index]
        constants = [index for index in step.op.inputs if index in step.constants]
        index = max(constants, key=lambda index: step.constants[index].values.size)
        tensor = stored_form(step.graph, index)
        eight_bits = "int8" if self._tensor.is_quantized else "dynamic-int8"
        wider = in_scheme(self._models, operand, eight_bits if tensor.dtype.bits < 8 else "float")
        if _has_one_scale(tensor):
            real = np.abs(real_constant(step.graph, step.constants[index]))
            axis = channel_axis(step.op, real.ndim) if step.op.code in LAYERS else 0
            peaks = np.moveaxis(real, axis, 0).reshape(real.shape[axis], -1).max(1)
            remedy = ""
            if step.op.code in LAYERS and LAYERS[step.op.code].per_channel:
                remedy = " Each channel could have a scale of its own."
            found = _outlier(peaks, "weights'", f"sets their one scale.{remedy}", wider)
            finding = f"Its weights share one scale.{remedy}"
            return found or Diagnosis("weight_rounding", finding, wider)
        finding = f"Its {tensor.dtype} constants are rounded coarsely."
        return self._input_outlier(pair, wider) or Diagnosis("weight_rounding", finding, wider)

    def _input_outlier(self, pair: Pair, cures: list[Cure]) -> Diagnosis | None:
        tallies = [self._survey.operands.get(index) for index in pair.inputs]
        if len(tallies) != 1 or not tallies[0]:
            return None
        return _outlier(tallies[0].peaks, "input", "magnifies the rounding here.", cures)


def _has_one_scale(tensor: Tensor) -> bool:
    is_matrix = len(tensor.shape) > 1
    return is_matrix and is_packed(tensor) and bool(tensor.quant and tensor.quant.scale.size == 1)


def _outlier(peaks: Array, whose: str, consequence: str, cures: list[Cure]) -> Diagnosis | None:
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
            return Diagnosis("outlier_channel", advice, cures, sorted(order[:few].tolist()))
    return None

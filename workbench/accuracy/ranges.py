"""Ranges that ruin a model, and that more bits would not mend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from flatbuf.model import Graph
from workbench.accuracy.constants import HUGE
from workbench.accuracy.cures import Cure, in_scheme, with_readers
from workbench.accuracy.heads import UNLIKE
from workbench.accuracy.pairing import Pair
from workbench.accuracy.reals import reach, step_of
from workbench.accuracy.survey import OperandTally, Survey
from workbench.reports.figures import BadRange
from workbench.support.text import percent

_MASKING = ("ADD", "SUB", "SELECT", "SELECT_V2", "MINIMUM", "MAXIMUM", "PADV2")
_CARRYING = (*_MASKING, "MUL", "RESHAPE", "EXPAND_DIMS", "BROADCAST_TO", "TILE", "FILL", "CAST")
_NEGLIGIBLE = 10
"""A score this far below the others weighs under 1/20,000 in a softmax."""
_OTHER_UNITS = 1.8
"""Samples that reach this many times past the input's range are not merely unseen extremes."""


@dataclass(frozen=True)
class Trap:
    operands: list[int]
    """Where it is, and then the operands whose errors are its doing."""
    kind: BadRange
    message: str
    cures: Sequence[Cure] = ()


def traps(survey: Survey) -> Iterator[Trap]:
    if survey.models.workload.samples.seed is None:
        yield from _calibration(survey)
    for pair in survey.models.pairing.pairs:
        index = next(iter(pair.outputs), None)
        if index in survey.operands and (step := step_of(pair.step.graph.tensors[index])):
            if pair.step.op.code in _MASKING:
                yield from _huge_constant(survey, pair, index, step)
            elif pair.step.op.code == "CONCATENATION":
                yield from _shared_scale(survey, pair, index, step)


def _calibration(survey: Survey) -> Iterator[Trap]:
    models = survey.models
    graph, inputs = models.quantized.graph, models.floating.graph.inputs
    for index, partner in models.pairing.tensors.items():
        tensor, tally = graph.tensors[index], survey.operands.get(index)
        if partner not in inputs or not (tally and tensor.is_quantized):
            continue
        low, high = reach(tensor, margin=0)
        span, used = high - low, tally.high - tally.low
        clipped = tally.clipped / max(1, tally.elements)
        if max(high, tally.high) - min(low, tally.low) > _OTHER_UNITS * span and clipped > 0.05:
            result = f"{percent(clipped)} of their values are clipped"
        elif 0 < used * UNLIKE < span:
            result = f"they use {percent(used / span)} of it"
        else:
            continue
        yield Trap(
            [index],
            "calibration_range",
            f"It was calibrated for {low:.3g} to {high:.3g}, but these samples run from "
            f"{tally.low:.3g} to {tally.high:.3g}: {result}. Either the calibration data or "
            "these samples are scaled otherwise than the model's real inputs.",
        )
        inputs = tuple(each for each in inputs if each != partner)


def _huge_constant(survey: Survey, pair: Pair, index: int, step: float) -> Iterator[Trap]:
    graph = survey.models.floating.graph
    addends = [survey.operands[i] for i in pair.inputs if i in survey.operands]
    if not (ordinary := min(filter(_peak, addends), key=_peak, default=None)):
        return
    bound = ceil(ordinary.high - ordinary.low + _NEGLIGIBLE)
    for constant in _constants_behind(graph, pair.outputs[index]):
        values = np.asarray(graph.tensors[constant].data, np.float64)
        extreme = float(values.flat[np.abs(values).argmax()])
        # The step shows whether the constant is still in the quantized model at that size.
        if abs(extreme) >= max(HUGE, 4 * bound) and 255 * step > 4 * bound:
            name = graph.keys[constant]
            ends = min(0.0, max(values.min(), -bound)), max(0.0, min(values.max(), bound))
            yield Trap(
                [index, *(i for i in pair.inputs if survey.operands.get(i) is not ordinary)],
                "huge_constant",
                f'The constant "{name}" reaches {extreme:.3g}, and takes this output\'s whole '
                f"range. A step is {step:.3g}, and the values that matter run from "
                f"{ordinary.low:.3g} to {ordinary.high:.3g}. A mask works as well with a "
                f"fill of {np.copysign(bound, extreme):g}.",
                [Cure(f'Clip "{name}"', ranges={name: ends})],
            )
            return


def _constants_behind(graph: Graph, index: int, depth: int = 4) -> Iterator[int]:
    """The float constants that reach an operand through a few elementwise operators."""
    tensor = graph.tensors[index]
    if index in graph.constants and tensor.dtype.is_float and tensor.size:
        yield index
    elif depth and index in graph.producers:
        op = graph.ops[graph.producers[index]]
        for each in op.inputs if op.code in _CARRYING else ():
            yield from _constants_behind(graph, each, depth - 1)


def _shared_scale(survey: Survey, pair: Pair, index: int, step: float) -> Iterator[Trap]:
    models = survey.models
    parts = [i for i in pair.inputs if i in survey.operands and _peak(survey.operands[i])]
    if len(parts) < 2:
        return
    small, *_, large = sorted(parts, key=lambda i: _peak(survey.operands[i]))
    faint, loud = survey.operands[small], survey.operands[large]
    steps = (faint.high - faint.low) / step
    if _peak(faint) * UNLIKE > _peak(loud) or steps > 256 / UNLIKE:
        return
    first, second = (models.floating.graph.keys[pair.inputs[i]] for i in (small, large))
    fate = "is lost in" if steps < 2 else f"gets {steps:.0f} steps of"
    readers, outputs = with_readers(models, index), models.quantized.graph.outputs
    schemes = ("float", "int16x8") if {*readers} & {*outputs} else ("int16x8", "float")
    yield Trap(
        [index, *(i for i in parts if step_of(pair.step.graph.tensors[i]) == step and i != large)],
        "shared_scale",
        f'"{first}" ({faint.low:.3g} to {faint.high:.3g}) {fate} the scale of "{second}" '
        f"({loud.low:.3g} to {loud.high:.3g}): they are joined here, with one step of "
        f"{step:.3g}. Join them in float, or make them two outputs.",
        in_scheme(models, readers, *schemes),
    )


def _peak(tally: OperandTally) -> float:
    return max(-tally.low, tally.high)

"""Measures a quantized model against its float one, and writes the figures down."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from flatbuf.model import Graph
from flatbuf.roles import LAYERS
from workbench.accuracy.breakage import breakages
from workbench.accuracy.classifier import holds_scores
from workbench.accuracy.cures import Diagnosis
from workbench.accuracy.diagnosis import Diagnoser
from workbench.accuracy.effects import DIAGNOSED, Effects
from workbench.accuracy.evaluation import RANDOM_SAMPLES
from workbench.accuracy.model_pair import ModelPair
from workbench.accuracy.noise import decibels
from workbench.accuracy.pairing import CONVERSIONS
from workbench.accuracy.ranges import traps
from workbench.accuracy.reals import step_of
from workbench.accuracy.survey import PARTS, Survey
from workbench.inputs.blocks import Block
from workbench.inputs.scenario import Progress
from workbench.reports.figures import (
    Accuracy,
    BlockAccuracy,
    Culprit,
    Finding,
    OutputAccuracy,
    PairedOperand,
    Parts,
    Unpaired,
)
from workbench.support.text import count

_NO_PARTNER = "no operator of the {} model has its type, shapes and inputs"
_MATTERS = 0.01
"""A kind of bad range that has less of the outputs' noise than this is not worth a word."""


@dataclass(frozen=True, eq=False)
class Assessment:
    accuracy: Accuracy
    warnings: list[str]
    survey: Survey
    diagnoses: dict[int, Diagnosis]
    """By operand, the most harmful first."""


def assess(
    models: ModelPair, blocks: Sequence[Block] = (), progress: Progress | None = None
) -> Assessment:
    survey, graph = Survey(models), models.quantized.graph
    with models.workload.blamed(), np.errstate(all="ignore"):
        survey.run(progress)
        effects = Effects(survey)
        ranking = _ranking(graph, effects.of_operands())
        findings, diagnoses = _findings(survey, ranking)
        leaders = [c.index for c in ranking[:DIAGNOSED] if c.index not in diagnoses]
        parts = effects.of_parts(set(leaders))
    for index in filter(parts.get, leaders):
        largest = max(parts[index], key=parts[index].__getitem__)
        diagnoses[index] = Diagnoser(survey, index).diagnose(largest)
    ranking = [_diagnosed(culprit, diagnoses.get(culprit.index)) for culprit in ranking]
    operands = list(_operands(survey))
    accuracy = Accuracy(
        float_model=models.reference.name,
        float_sha256=models.reference.sha256,
        effect_samples=effects.samples,
        outputs=list(_outputs(survey)),
        ranking=ranking,
        operands=operands,
        unpaired=list(_unpaired(survey)),
        blocks=[_block(block, operands, ranking) for block in blocks],
        findings=findings,
    )
    return Assessment(accuracy, list(_warnings(survey, accuracy)), survey, diagnoses)


def _subject(graph: Graph, index: int) -> dict[str, Any]:
    op_index = graph.producers.get(index)
    op = None if op_index is None else graph.ops[op_index].label
    return {"index": index, "key": graph.keys[index], "op": op, "op_index": op_index}


def _ranking(graph: Graph, effects: Mapping[int, float]) -> list[Culprit]:
    effect = {index: size for index, size in effects.items() if size}
    # NaN at the outputs outweighs everything else.
    weights = {i: float(x == inf) if inf in effect.values() else x for i, x in effect.items()}
    return [
        Culprit(
            **_subject(graph, index),
            effect_snr_db=decibels(effect[index]),
            share=weights[index] / sum(weights.values()),
        )
        for index in sorted(effect, key=lambda index: -effect[index])
    ]


def _findings(
    survey: Survey, ranking: Sequence[Culprit]
) -> tuple[list[Finding], dict[int, Diagnosis]]:
    """What is wrong beyond coarse rounding, and the operands that it accounts for."""
    graph, shares = survey.models.quantized.graph, {c.index: c.share for c in ranking}
    findings, diagnoses = [], {}
    for index, (kind, message) in breakages(survey).items():
        findings.append(Finding(**_subject(graph, index), kind=kind, message=message))
        diagnoses[index] = Diagnosis("broken", message)
    found = list(traps(survey))
    for trap in found:
        alike = {index for each in found if each.kind == trap.kind for index in each.operands}
        if trap.kind == "calibration_range" or sum(shares.get(i, 0) for i in alike) >= _MATTERS:
            where = _subject(graph, trap.operands[0])
            findings.append(Finding(**where, kind=trap.kind, message=trap.message))
            for index in trap.operands:
                diagnoses.setdefault(index, Diagnosis(trap.kind, trap.message, list(trap.cures)))
    return findings, diagnoses


def _diagnosed(culprit: Culprit, found: Diagnosis | None) -> Culprit:
    if not found:
        return culprit
    return replace(culprit, cause=found.cause, advice=found.advice, outliers=found.outliers)


def _operands(survey: Survey) -> Iterator[PairedOperand]:
    graph, theirs = survey.models.quantized.graph, survey.models.floating.graph
    for index, partner in survey.models.pairing.tensors.items():
        if index in survey.unmeasured:
            continue
        row = PairedOperand(
            **_subject(graph, index), float_index=partner, float_key=theirs.keys[partner]
        )
        if noise := survey.accumulated.get(index):
            row = replace(row, accumulated=noise.figures(step_of(graph.tensors[index])))
        if tally := survey.operands.get(index):
            step = step_of(graph.tensors[index])
            row = replace(
                row,
                local=tally.local.figures(step),
                parts=Parts(**{name: tally.parts[name].figures(step) for name in PARTS}),
                clipped=tally.clipped / max(1, tally.elements),
                worst_channels=tally.local.worst_channels(),
            )
        yield row


def _outputs(survey: Survey) -> Iterator[OutputAccuracy]:
    graph = survey.models.quantized.graph
    for index in survey.ends:
        if noise := survey.accumulated.get(index):
            agreeing, decisions = survey.decisions[index].tolist()
            top1 = agreeing / decisions if decisions and holds_scores(graph, index) else None
            step, faint = step_of(graph.tensors[index]), survey.heads[survey.ends[index]].faint
            heads = {survey.models.floating.graph.keys[i]: faint[i].figures(step) for i in faint}
            yield OutputAccuracy(graph.keys[index], noise.figures(step), top1, heads)


def _unpaired(survey: Survey) -> Iterator[Unpaired]:
    models = survey.models
    ours, theirs = models.quantized.graph, models.floating.graph
    for step in models.pairing.lone:
        is_conversion = step.op.code in CONVERSIONS
        reason = "what it converts has no partner" if is_conversion else _NO_PARTNER.format("float")
        for index in step.op.outputs:
            yield Unpaired(**_subject(ours, index), model="quantized", reason=reason)
    for index, reason in survey.unmeasured.items():
        yield Unpaired(**_subject(ours, index), model="quantized", reason=reason)
    for step in sorted(models.pairing.lone_float, key=lambda step: step.index):
        for index in step.op.outputs:
            subject = _subject(theirs, index)
            subject["op_index"] = models.float_op_indices[step.index]
            yield Unpaired(**subject, model="float", reason=_NO_PARTNER.format("quantized"))


def _block(
    block: Block, operands: Sequence[PairedOperand], ranking: Sequence[Culprit]
) -> BlockAccuracy:
    inside = [culprit for culprit in ranking if culprit.op_index in block.operators]
    handed_on = (row.accumulated for row in operands if row.index in block.outputs)
    ratios = [noise.snr_db for noise in handed_on if noise and noise.snr_db is not None]
    share = float(sum(culprit.share for culprit in inside))
    return BlockAccuracy(
        block.name, share, min(ratios, default=None), inside[0].key if inside else None
    )


def _warnings(survey: Survey, accuracy: Accuracy) -> Iterator[str]:
    models = survey.models
    yield from models.reference.warnings
    if models.workload.samples.seed is not None:
        yield RANDOM_SAMPLES
    if any(constant.is_quantized for constant in models.floating.constants.values()):
        yield f"{accuracy.float_model} has quantized weights itself, so their rounding is hidden."
    layers = sum(pair.step.op.code in LAYERS for pair in models.pairing.pairs)
    others = sum(finding.kind == "weights" for finding in accuracy.findings)
    if 2 * others > max(layers, 2):
        yield (
            f"The constants of {count(others, 'operator')} are further from those of "
            f"{accuracy.float_model} than rounding explains. Is it the model that was quantized?"
        )
    if accuracy.unpaired:
        yield f"{count(len(accuracy.unpaired), 'operand')} could not be paired and compared."
    if lost := sum(row.local.non_finite > 0 for row in accuracy.operands if row.local):
        yield f"The figures of {count(lost, 'operand')} leave out NaN and infinite elements."

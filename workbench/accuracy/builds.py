"""Two builds of one graph side by side: which operators and operands are the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

import numpy as np

from flatbuf.model import ABSENT, Model
from kernels_ref.executor import Executor
from kernels_ref.step import Step
from workbench.accuracy.interface import matching_graph, paired_ends
from workbench.accuracy.pairing import CONVERSIONS, Pair, pair_up
from workbench.inputs.job import Job


@dataclass(frozen=True, eq=False)
class BuildPair:
    new: Executor
    old: Executor
    pairs: list[Pair]
    """In the new build's order. A pair's `step` is new, and its `partners` are old."""
    tensors: dict[int, int]
    """From new inputs and computed operands to old ones. A new conversion's is its source's."""
    added: list[Step]
    removed: list[Step]


def pair_builds(job: Job, old: Model) -> BuildPair:
    """The job's graph beside the one that has its signature in `old`."""
    new, theirs = (
        Executor(model, at, sequence=job.sequence, check_shapes=False)
        for model, at in ((job.model, job.graph_index), (old, matching_graph(job, old)))
    )
    return pair_graphs(new, theirs, paired_ends(job, old, "inputs"))


def pair_graphs(new: Executor, old: Executor, inputs: Mapping[int, int]) -> BuildPair:
    with np.errstate(all="ignore"):
        found = pair_up(new, old, inputs)
    pairs = [pair for pair in found.pairs if pair.partners]
    # What changed its shape, and what follows it, is known by its type and its place in the order.
    ours = [step for step in found.lone if step.op.code not in CONVERSIONS]
    theirs = sorted(found.lone_float, key=lambda step: step.index)
    new_types, old_types = ([step.op.label for step in steps] for steps in (ours, theirs))
    matcher = SequenceMatcher(None, new_types, old_types, autojunk=False)
    for a, b, size in matcher.get_matching_blocks():
        pairs += map(_as_they_stand, ours[a : a + size], theirs[b : b + size])
    tensors = {**inputs, **{a: b for pair in pairs for a, b in pair.outputs.items()}}
    conversions = [step for step in old.steps if step.op.code in CONVERSIONS]
    for step in (step for step in new.steps if step.op.code in CONVERSIONS and step.needs):
        source = tensors.get(step.needs[0])
        same = (s for s in conversions if s.op.code == step.op.code and s.needs == (source,))
        if partner := min(same, key=lambda other: _is_retyped(step, other), default=None):
            conversions.remove(partner)
            pairs.append(_as_they_stand(step, partner))
            tensors |= pairs[-1].outputs
        elif source is not None:
            tensors[step.op.outputs[0]] = source
    kept, partners = {pair.step for pair in pairs}, {s for pair in pairs for s in pair.partners}
    return BuildPair(
        new,
        old,
        sorted(pairs, key=lambda pair: pair.step.index),
        tensors,
        [step for step in new.steps if step not in kept],
        [step for step in old.steps if step not in partners],
    )


def _as_they_stand(step: Step, partner: Step) -> Pair:
    both = list(zip_longest(step.op.inputs, partner.op.inputs, fillvalue=ABSENT))
    inputs = {ours: theirs for ours, theirs in both if ours in step.needs and theirs != ABSENT}
    outputs = dict(zip(step.op.outputs, partner.op.outputs, strict=False))
    return Pair(step, (partner,), inputs, outputs, both)


def _is_retyped(step: Step, other: Step) -> bool:
    ours, theirs = (each.graph.tensors[each.op.outputs[0]] for each in (step, other))
    return ours.dtype is not theirs.dtype

"""Both builds on the reference kernels, operand by operand."""

from collections import defaultdict

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.errors import Unsupported
from workbench.accuracy.builds import BuildPair
from workbench.accuracy.noise import NoiseTally
from workbench.accuracy.reals import step_of, to_real
from workbench.inputs.samples.base import Samples
from workbench.reports.changes import Drift

SAMPLES = 8


def drift(builds: BuildPair, old: Samples, new: Samples) -> tuple[list[Drift], int]:
    """Each paired operand's difference on a few samples, and how many could not be compared."""
    ours, theirs = builds.new.graph, builds.old.graph
    tallies: dict[int, NoiseTally] = defaultdict(NoiseTally)
    count = min(SAMPLES, new.count)
    span = count if builds.new.carries_state else new.count
    for sample in (k * span // count for k in range(count)):
        before = builds.old.run(old.read(sample, sample + 1), 1).values
        after = builds.new.run(new.read(sample, sample + 1), 1).values
        for index, partner in builds.tensors.items():
            a = _numbers(theirs.tensors[partner], before.get(partner))
            b = _numbers(ours.tensors[index], after.get(index))
            if a is not None and b is not None and a.shape == b.shape:
                tallies[index].add_difference(a, b)
    found = [
        Drift(
            index=index,
            key=ours.keys[index],
            op=ours.ops[ours.producers[index]].label if index in ours.producers else None,
            op_index=ours.producers.get(index),
            old_key=theirs.keys[builds.tensors[index]],
            noise=tallies[index].figures(step_of(ours.tensors[index])),
        )
        for index in sorted(tallies, key=lambda index: ours.producers.get(index, -1))
    ]
    every = {*ours.inputs, *(index for step in builds.new.steps for index in step.op.outputs)}
    return found, len(every - tallies.keys())


def _numbers(tensor: Tensor, values: Array | None) -> Array | None:
    if values is None or values.dtype.kind not in "biuf":
        return None
    try:
        return to_real(tensor, values) if tensor.is_quantized else values.astype(np.float64)
    except Unsupported:
        return None

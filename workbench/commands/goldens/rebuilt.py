"""Another build of the recorded model, with its operands paired to the recorded ones."""

import shlex
from dataclasses import replace

import numpy as np

from flatbuf.model import Quant, Tensor
from workbench.commands.goldens.stored import Goldens, GoldenSamples
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import TargetLike
from workbench.inputs.workload import Workload, prepare
from workbench.support.errors import InputError


def rebuilt(target: TargetLike, recorded: Workload, goldens: Goldens) -> tuple[Workload, Goldens]:
    """An inner operand that is stored in another way is left out. An input or output cannot be."""
    from workbench.accuracy.builds import pair_builds

    receipt, old = goldens.receipt, recorded.job.graph
    scenario = Scenario(
        sequence=receipt.sequence, signature=receipt.signature, shapes=receipt.shapes
    )
    workload = prepare(target, scenario)
    graph = workload.job.graph
    paired = pair_builds(workload.job, recorded.job.model).tensors.items()
    origins = {
        new: at for new, at in paired if _is_stored_alike(graph.tensors[new], old.tensors[at])
    }
    ends = [(graph.inputs, old.inputs), (graph.outputs, old.outputs)]
    if any({origins.get(index) for index in ours} != set(theirs) for ours, theirs in ends):
        both = recorded.target.spelling, workload.target.spelling
        raise InputError(
            f"{both[1]}: its inputs and outputs differ from the recorded model's in number, type, "
            "shape or scale, so the goldens' values do not apply. To see what changed, run:\n"
            f"{shlex.join(['workbench', 'compare', *both])}"
        )
    goldens = replace(goldens, origins=origins)
    arguments = (workload.target.spelling, *recorded.arguments[1:])
    return replace(workload, samples=GoldenSamples(goldens, graph), arguments=arguments), goldens


def _is_stored_alike(new: Tensor, old: Tensor) -> bool:
    ours, theirs = new.quant or Quant(), old.quant or Quant()
    return (
        (new.dtype, new.shape) == (old.dtype, old.shape)
        and np.array_equal(ours.scale, theirs.scale)
        and np.array_equal(ours.zero_point, theirs.zero_point)
    )

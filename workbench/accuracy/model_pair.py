"""The two models side by side, and the same samples for both."""

from dataclasses import dataclass, replace

import numpy as np

from flatbuf.model import Graph, Model, Op
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Executor
from workbench.accuracy.interface import Relayed, input_misfit, matching_graph, paired_ends
from workbench.accuracy.pairing import FUSED, RECTIFIERS, Pairing, pair_up
from workbench.accuracy.reals import step_of
from workbench.accuracy.stand_ins import with_stand_ins
from workbench.inputs.job import Job
from workbench.inputs.samples.base import Samples
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.support.errors import InputError


@dataclass(frozen=True, eq=False)
class ModelPair:
    workload: Workload
    reference: Target
    quantized: Executor
    floating: Executor
    pairing: Pairing
    float_op_indices: list[int]
    """For each operator of `floating`, its index in the float model's file."""
    float_samples: Samples


def pair_models(workload: Workload, reference: Target) -> ModelPair:
    job, model = workload.job, reference.model
    at = matching_graph(job, model)
    _check_float(reference, model.graphs[at])
    _check_scales(workload)
    if misfit := input_misfit(workload, reference):
        raise InputError(f"{misfit} Give --float the model that was quantized.")
    inputs = paired_ends(job, model, "inputs")
    graph, indices = _unfused(model.graphs[at], {op.code for op in job.graph.ops})
    model = replace(model, graphs=(*model.graphs[:at], graph, *model.graphs[at + 1 :]))
    # Both keep their declared shapes, to be paired by. The kernels go by the samples' shapes.
    quantized = _executor(workload.target.model, job.graph_index, job)
    floating = _executor(model, at, job)
    with workload.blamed(), np.errstate(all="ignore"):
        pairing = pair_up(quantized, floating, inputs)
    if not any(pair.partners for pair in pairing.pairs):
        raise InputError(
            f"{reference.spelling}: none of its operators pairs with one of "
            f"{workload.target.spelling}. Give --float the model that was quantized."
        )
    workload = with_stand_ins(workload)
    samples = Relayed(workload.samples, job.graph, graph, inputs)
    return ModelPair(workload, reference, quantized, floating, pairing, indices, samples)


def _executor(model: Model, graph: int, job: Job) -> Executor:
    return Executor(model, graph, sequence=job.sequence, check_shapes=not job.resized)


def _check_float(reference: Target, graph: Graph) -> None:
    if any(graph.tensors[index].is_quantized for index in (*graph.inputs, *graph.producers)):
        raise InputError(
            f"{reference.spelling}: its activations are quantized. The order is: "
            "workbench diff QUANTIZED --float FLOAT_MODEL."
        )


def _check_scales(workload: Workload) -> None:
    graph = workload.job.graph
    try:
        for index in (*graph.inputs, *graph.producers):
            step_of(graph.tensors[index])
    except Unsupported as reason:
        raise InputError(
            f"{workload.target.spelling}: it cannot be compared with a float model, since "
            f"{reason}. `workbench lint` says more."
        ) from None


def _unfused(graph: Graph, codes: set[str]) -> tuple[Graph, list[int]]:
    """Where the quantized model has an activation on its own, it needs a value to compare with."""
    tensors, ops, indices = list(graph.tensors), [], []
    for index, op in enumerate(graph.ops):
        parts, fused = [op], op.options.get(FUSED)
        if (
            fused in RECTIFIERS
            and fused in codes
            and not any(tensors[i].is_variable for i in op.inputs)
        ):
            output, between = tensors[op.outputs[0]], (len(tensors),)
            tensors.append(replace(output, name=f"{output.name} before {fused}"))
            parts = [
                replace(op, outputs=between, options={**op.options, FUSED: "NONE"}),
                Op(fused, between, op.outputs),
            ]
        ops += parts
        indices += [index] * len(parts)
    return replace(graph, tensors=tuple(tensors), ops=tuple(ops)), indices

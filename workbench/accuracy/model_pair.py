"""The two models side by side, and the same samples for both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from flatbuf.model import Graph, Model, Op
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Executor
from kernels_ref.step import Values
from workbench.accuracy.pairing import FUSED, RECTIFIERS, Pairing, pair_up
from workbench.accuracy.reals import is_real, recast, step_of
from workbench.accuracy.stand_ins import with_stand_ins
from workbench.inputs.job import Job
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.support.errors import InputError
from workbench.support.text import count, dimensions


@dataclass(frozen=True, eq=False)
class ModelPair:
    workload: Workload
    reference: Target
    quantized: Executor
    floating: Executor
    pairing: Pairing
    float_op_indices: list[int]
    """For each operator of `floating`, its index in the float model's file."""

    def float_inputs(self, start: int, stop: int, stored: Values) -> Values:
        """The floats that were rounded if there are any, else what the stored values stand for."""
        ours, theirs = self.quantized.graph, self.floating.graph
        unrounded = self.workload.samples.unrounded(start, stop)
        inputs = {}
        for index, values in stored.items():
            partner = self.pairing.tensors[index]
            tensor = theirs.tensors[partner]
            if index in unrounded and tensor.dtype.is_float:
                inputs[partner] = unrounded[index].astype(tensor.dtype.numpy)
            else:
                inputs[partner] = recast(values, ours.tensors[index], tensor)
        return inputs


def pair_models(workload: Workload, reference: Target) -> ModelPair:
    job, model = workload.job, reference.model
    keys = [
        signature.key for signature in job.model.signatures if signature.graph == job.graph_index
    ]
    at = next((signature.graph for signature in model.signatures if signature.key in keys), 0)
    _check_float(reference, model.graphs[at])
    _check_scales(workload)
    inputs = dict(_paired_inputs(workload, reference, at))
    _check_inputs(workload, reference, model.graphs[at], inputs)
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
    return ModelPair(with_stand_ins(workload), reference, quantized, floating, pairing, indices)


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


def _paired_inputs(workload: Workload, reference: Target, at: int) -> Iterator[tuple[int, int]]:
    """By the signatures' names, else by the tensors' names, else in order."""
    job, graph = workload.job, reference.model.graphs[at]
    if len(job.graph.inputs) != len(graph.inputs):
        raise InputError(
            f"{reference.spelling} has {count(len(graph.inputs), 'input')}, but "
            f"{workload.target.spelling} has {len(job.graph.inputs)}. "
            "Give --float the model that was quantized."
        )
    namings = zip(_namings(job.model, job.graph_index), _namings(reference.model, at), strict=True)
    ours, theirs = next(
        (a, b) for a, b in namings if a.keys() == b.keys() and len(a) == len(graph.inputs)
    )
    return ((ours[name], theirs[name]) for name in ours)


def _namings(model: Model, at: int) -> list[dict[str, int]]:
    graph = model.graphs[at]
    return [
        next(
            (dict(signature.inputs) for signature in model.signatures if signature.graph == at), {}
        ),
        {graph.keys[index]: index for index in graph.inputs},
        {str(position): index for position, index in enumerate(graph.inputs)},
    ]


def _check_inputs(
    workload: Workload, reference: Target, graph: Graph, inputs: dict[int, int]
) -> None:
    declared = workload.target.model.graphs[workload.job.graph_index]
    for ours, theirs in inputs.items():
        a, b = declared.tensors[ours], graph.tensors[theirs]
        if a.shape != b.shape or is_real(a) != is_real(b):
            raise InputError(
                f'{reference.spelling}: its input "{b.name}" is {b.dtype} {dimensions(b.shape)}, '
                f'but "{a.name}" of {workload.target.spelling} is {a.dtype} {dimensions(a.shape)}. '
                "Give --float the model that was quantized."
            )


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

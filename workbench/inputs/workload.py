"""A target and a scenario, resolved into what runtimes take: a job and its samples."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Protocol, Self

from flatbuf.edit import with_input_shapes
from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Graph, Model, Signature
from flatbuf.resources import handles, keeps_state
from kernels_ref.errors import InvalidOperator
from kernels_ref.step import MAX_RANK, Values
from workbench.inputs.blocks import Block, Grouping, find_blocks
from workbench.inputs.job import Job
from workbench.inputs.samples.base import Samples
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.inputs.scenario import DEFAULT_SAMPLES, Scenario
from workbench.inputs.targets import Target, TargetLike, load_target
from workbench.support.machine import memory_limit

MAX_ELEMENTS = 1 << 28

# Large enough to spread the cost of a call over many samples, small enough to stay in cache.
_BATCH_ELEMENTS = 2_000_000
_BATCH_SAMPLES = 64
_PAIRED_UP_TO = 12_000_000
"""A model of up to this many elements still gains by reading its weights once for two samples."""
_SHAPED_BY_VALUES = {"WHERE", "UNIQUE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"}
_STREAMING = (
    "This is a streaming model, and every sample starts from its first state. "
    "Add --sequence to carry the state from sample to sample, as a device does."
)


class SampleSource(Protocol):
    """A runtime, as far as it may bring samples of its own."""

    def own_samples(self, job: Job, given: Samples | None = None) -> Samples | None: ...


@dataclass(frozen=True, eq=False)
class Workload:
    target: Target
    job: Job
    samples: Samples
    arguments: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    blocks: Sequence[Block] = ()

    def grouped(self, grouping: Grouping = None) -> Self:
        """With its operators in blocks: by default, those of the manifest beside its recipe."""
        return replace(self, blocks=find_blocks(self.job.graph, grouping, self.target.recipe))

    def batches(self) -> Iterator[tuple[Values, int]]:
        graph = self.job.graph
        if self.job.resized or (self.job.sequence and keeps_state(graph)):
            return self.samples.batches(1)
        elements = sum(
            graph.tensors[i].size
            for i in (*graph.inputs, *graph.producers)
            if i not in graph.folded
        )
        fewest = 2 if elements <= _PAIRED_UP_TO else 1
        fitting = min(_BATCH_SAMPLES, _BATCH_ELEMENTS // (elements + 1))
        return self.samples.batches(max(fewest, fitting))

    def batches_of_one_shape(self) -> Iterator[tuple[Values, int]]:
        """Like `batches`, but sample by sample if an operand's shape can depend on the values."""
        codes = {op.code for graph in self.job.model.graphs for op in graph.ops}
        return self.samples.batches(1) if codes & _SHAPED_BY_VALUES else self.batches()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the target's name before what a kernel finds wrong with the model."""
        try:
            yield
        except InvalidOperator as error:
            raise InvalidOperator(
                f"{self.target.recipe or self.target.spelling}: {error}"
            ) from None


def prepare(
    target: TargetLike,
    scenario: Scenario,
    runtimes: Sequence[SampleSource] = (),
    *,
    every_operand: bool = True,
) -> Workload:
    """If one of the runtimes brings its own samples, as a dump does, they serve all."""
    _check_memory(target)
    loaded = load_target(target, fillers=scenario.fillers)
    model = loaded.model
    signature = find_signature(loaded, scenario.signature)
    index = signature.graph if signature else 0
    aliases = dict(signature.inputs) if signature else {}
    if scenario.shapes:
        shapes = {
            find_input(model.graphs[index], name, aliases): tuple(shape)
            for name, shape in scenario.shapes.items()
        }
        model = with_input_shapes(model, index, shapes)
    _check_size(loaded, model.graphs[index])
    job = Job(model, loaded.content, index, every_operand, scenario.sequence, bool(scenario.shapes))
    asked = _samples(job, scenario, aliases)
    given = asked if scenario.inputs else None
    own = _own_samples(runtimes, job, given)
    if own and scenario.samples:
        own.count = min(own.count, scenario.samples)
    return Workload(
        loaded,
        job,
        own or asked,
        (loaded.spelling, *scenario.as_arguments()),
        (
            *loaded.warnings,
            *_filled_inputs(job.graph),
            *([_STREAMING] if handles(job.graph) and not job.sequence else []),
            *([] if scenario.signature else _other_signatures(model, index)),
        ),
    )


def find_operand(graph: Graph, name: str) -> int:
    """By its name, NAME#INDEX or #INDEX."""
    if name in graph.keys:
        return graph.keys.index(name)
    _, mark, digits = name.rpartition("#")
    if mark and digits.isdecimal() and int(digits) < len(graph.tensors):
        return int(digits)
    hint = did_you_mean(name, graph.keys) or "`workbench inspect` lists the operands."
    raise InputError(f'The model has no operand named "{name}". {hint}')


def find_input(graph: Graph, name: str, aliases: Mapping[str, int]) -> int:
    names = {**aliases, **{graph.keys[index]: index for index in graph.inputs}}
    if not name and len(graph.inputs) == 1:
        return graph.inputs[0]
    if name not in names:
        problem = f'has no input named "{name}"' if name else "has several inputs, so name one"
        raise InputError(f"The model {problem}. Its inputs are: {', '.join(names)}.")
    return names[name]


def _own_samples(
    runtimes: Sequence[SampleSource], job: Job, given: Samples | None
) -> Samples | None:
    """A dump that holds the model's inputs lends them to those that do not."""
    bound = {runtime: own for runtime in runtimes if (own := runtime.own_samples(job, given))}
    real = next((own for own in bound.values() if not own.are_placeholders), None)
    for runtime, own in bound.items():
        if real and own.are_placeholders:
            runtime.own_samples(job, real)
    return real or next(iter(bound.values()), None)


def _check_memory(target: TargetLike) -> None:
    """Refuses at once where the file, one runtime's copy of it and Python cannot all fit."""
    if not (isinstance(target, str | PathLike) and isfile(target)):  # noqa: PTH113
        return
    size, limit = Path(target).stat().st_size, memory_limit()
    if limit and limit < 2 * size + (100 << 20):
        raise InputError(
            f"{target}: a model of {size >> 20:,} MiB needs about {(3 * size >> 20) + 250:,} MiB "
            f"of memory to run, and there are {limit >> 20:,} MiB here."
        )


def _check_size(target: Target, graph: Graph) -> None:
    for tensor in graph.tensors:
        if (rank := len(tensor.shape)) > MAX_RANK:
            raise InputError(
                f'{target.spelling}: "{tensor.name}" has {rank} dimensions, which is past the '
                f"limit of {MAX_RANK} for a model that is run."
            )
        if tensor.data is None and tensor.size > MAX_ELEMENTS:
            raise InputError(
                f'{target.spelling}: "{tensor.name}" has {tensor.size:,} elements, which is past '
                f"the limit of {MAX_ELEMENTS:,} for an operand that is computed."
            )


def find_signature(target: Target, key: str | None) -> Signature | None:
    signatures = target.model.signatures
    if key is None:
        return next((signature for signature in signatures if signature.graph == 0), None)
    for signature in signatures:
        if signature.key == key:
            return signature
    known = ", ".join(signature.key for signature in signatures) or "none"
    raise InputError(f'{target.spelling}: no signature is named "{key}". It has: {known}.')


def _filled_inputs(graph: Graph) -> list[str]:
    filled = (graph.tensors[index] for index in graph.inputs)
    return [
        f'The input "{tensor.name}" also has stored values. A delegate may use those, and '
        "ignore the samples."
        for tensor in filled
        if tensor.data is not None and tensor.size
    ]


def _other_signatures(model: Model, index: int) -> list[str]:
    others = ", ".join(s.key for s in model.signatures if s.graph != index)
    return [f"Signatures left unchecked: {others}. Choose one with --signature."] if others else []


def _samples(job: Job, scenario: Scenario, aliases: Mapping[str, int]) -> Samples:
    graph = job.graph
    if not scenario.inputs:
        count, varied = scenario.samples or DEFAULT_SAMPLES, scenario.draw == "varied"
        return GeneratedSamples(graph, count, scenario.seed, job.model.graphs, varied=varied)

    from workbench.inputs.samples.files import load_samples, samples_from_arrays

    if isinstance(scenario.inputs, Mapping):
        arrays = {
            name or graph.keys[find_input(graph, name, aliases)]: values
            for name, values in scenario.inputs.items()
        }
        return samples_from_arrays(graph, arrays, aliases=aliases, limit=scenario.samples)
    return load_samples(
        graph,
        scenario.files,
        image_scale=scenario.image_scale,
        resize_images=scenario.resize_images,
        aliases=aliases,
        limit=scenario.samples,
    )

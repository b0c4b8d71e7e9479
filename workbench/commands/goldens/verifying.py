"""`workbench verify`: checks the chain, then replays the goldens whole or a block at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from flatbuf.edit import sliced, with_input_shapes
from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Graph
from flatbuf.tflite.writer import write_model
from workbench.commands.goldens.merging import Part, merged
from workbench.commands.goldens.rebuilt import rebuilt
from workbench.commands.goldens.receipt import (
    BLOCKS_FILE,
    MODEL_FILE,
    Receipt,
    check_chain,
    read_receipt,
)
from workbench.commands.goldens.shards import INPUTS_FOLDER, ShardReader
from workbench.commands.goldens.stored import Goldens, GoldenSamples, Origins
from workbench.inputs.blocks import Block, find_blocks
from workbench.inputs.job import Job
from workbench.inputs.scenario import DEFAULT_TIMEOUT, LITERT_PATHS, Progress, Scenario
from workbench.inputs.targets import TargetLike, load_target
from workbench.inputs.workload import Workload, find_operand
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.reports.report import Report
from workbench.runtimes.base import Runtime
from workbench.runtimes.catalog import open_runtime

EVERY_BLOCK = "*"


def verify(
    folder: Path,
    runtimes: Sequence[str],
    gate: Gate | None = None,
    *,
    blocks: Sequence[str] = (),
    model: TargetLike | None = None,
    parent: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Report:
    """With `blocks`, each of those runs alone on its recorded inputs.

    With `model`, that runs in place of the recorded one.
    """
    if model is not None and blocks:
        raise InputError("The blocks are the recorded model's, so a rebuilt one is verified whole.")
    if folder.is_file():
        raise InputError(f"{folder}: name the folder that `workbench record` wrote, not a file.")
    receipt, gate = read_receipt(folder), gate or Gate()
    check_chain(folder, receipt)
    if parent and read_receipt(parent).digest != receipt.parent:
        raise InputError(f"{folder} was not recorded with {parent} as its parent.")
    whole, goldens = _recorded(folder, receipt)
    known = find_blocks(whole.job.graph, folder / BLOCKS_FILE)
    if model is not None:
        (whole, goldens), known = rebuilt(model, whole, goldens), []
    with ExitStack() as stack:
        opened = [stack.enter_context(open_runtime(name, timeout=timeout)) for name in runtimes]
        if chosen := _chosen(known, blocks, whole.job.graph):
            _refuse_dumps(opened, whole.job)
            parts = [_replay(block, whole, goldens, opened, gate, progress) for block in chosen]
            return merged(parts, whole.job.graph, receipt.subgraph)
        whole = replace(whole, blocks=known if len(known) > 1 else [])
        return compare(
            whole,
            opened,
            gate,
            against=goldens.runtime,
            progress=progress,
            are_default=runtimes is LITERT_PATHS,
        )


def _recorded(folder: Path, receipt: Receipt) -> tuple[Workload, Goldens]:
    target = replace(load_target(folder / MODEL_FILE), name=receipt.name)
    model, index = target.model, receipt.subgraph
    samples = sum(shard.samples for shard in receipt.shards)
    if not 0 <= index < len(model.graphs) or receipt.samples != samples:
        raise InputError(f"{folder}: the receipt does not describe this model and these samples.")
    if receipt.shapes:
        graph = model.graphs[index]
        shapes = {find_operand(graph, key): tuple(x) for key, x in receipt.shapes.items()}
        model = with_input_shapes(model, index, shapes)
    job = Job(model, target.content, index, sequence=receipt.sequence, resized=bool(receipt.shapes))
    reader = ShardReader(folder, receipt.shards, job.graph)
    goldens = Goldens(receipt, reader, {i: i for i in range(len(job.graph.tensors))})
    again = Scenario(
        inputs=folder / INPUTS_FOLDER,
        sequence=receipt.sequence,
        signature=receipt.signature,
        shapes=receipt.shapes,
    )
    arguments = (target.spelling, *again.as_arguments())
    return Workload(target, job, GoldenSamples(goldens, job.graph), arguments), goldens


def _chosen(known: list[Block], names: Sequence[str], graph: Graph) -> list[Block]:
    spellings = [block.name for block in known]
    for name in set(names) - {EVERY_BLOCK, *spellings}:
        hint = did_you_mean(name, spellings) or f"The blocks are: {', '.join(spellings)}."
        raise InputError(f'The goldens have no block "{name}". {hint}')
    for block in known:
        if block.name in names and not _computing(block, graph):
            raise InputError(f'The block "{block.name}" only unpacks constants. Name their reader.')
    named = (block for block in known if block.name in names or EVERY_BLOCK in names)
    return [block for block in named if _computing(block, graph)]


def _computing(block: Block, graph: Graph) -> list[int]:
    """Without the operators that only unpack a constant: a slice brings those that it reads."""
    return [at for at in block.operators if graph.folded.isdisjoint(graph.ops[at].outputs)]


def _refuse_dumps(runtimes: Sequence[Runtime], job: Job) -> None:
    for runtime in runtimes:
        if runtime.own_samples(job):
            raise InputError(
                f"{runtime.name} holds saved tensors, so it cannot run a block alone. "
                "Verify it whole, with --allow-unchecked if it holds only some operands."
            )


def _replay(
    block: Block,
    whole: Workload,
    goldens: Goldens,
    runtimes: Sequence[Runtime],
    gate: Gate,
    progress: Progress | None,
) -> Part:
    operators = _computing(block, whole.job.graph)
    model, indices = sliced(whole.job.model, whole.job.graph_index, operators)
    goldens = replace(goldens, origins={new: old for old, new in indices.items()})
    # What the block reads has the recorded shapes, whatever the model declares.
    first = goldens.read(model.graphs[0].inputs, 0, 1)
    model = with_input_shapes(model, 0, {index: x.shape[1:] for index, x in first.items()})
    job = replace(whole.job, model=model, content=write_model(model), graph_index=0)
    report = compare(
        replace(whole, job=job, samples=GoldenSamples(goldens, job.graph)),
        runtimes,
        _narrowed(gate, whole.job.graph, job.graph, goldens.origins),
        against=goldens.runtime,
        progress=progress,
    )
    return Part(block, goldens.origins, report)


def _narrowed(gate: Gate, whole: Graph, block: Graph, origins: Origins) -> Gate:
    """Without the tolerances that concern other blocks, and with the block's own operand keys."""
    if not gate.tolerances:
        return gate
    inside = {op.code: op.code for op in block.ops}
    inside |= {whole.keys[old]: block.keys[new] for new, old in origins.items()}
    elsewhere = {*whole.keys, *(op.code for op in whole.ops)} - inside.keys()
    parts = (text.rpartition("=") for text in gate.tolerances)
    kept = [
        inside.get(what, what) + "".join(rest) for what, *rest in parts if what not in elsewhere
    ]
    return replace(gate, tolerances=kept)

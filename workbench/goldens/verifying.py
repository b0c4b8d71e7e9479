"""`workbench verify`: checks the chain, then replays the goldens whole or a block at a time."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from flatbuf.dtype import Array
from flatbuf.edit import sliced, with_input_shapes
from flatbuf.errors import InputError, did_you_mean
from flatbuf.tflite.writer import write_model
from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.blocks import Block, find_blocks
from workbench.compare.comparison import compare
from workbench.compare.gate import Gate
from workbench.goldens.merging import merged
from workbench.goldens.receipt import BLOCKS_FILE, MODEL_FILE, Receipt, check_chain, read_receipt
from workbench.goldens.shards import INPUTS_FOLDER, ShardReader
from workbench.report import Report
from workbench.runtimes.base import About, Job, Runtime, Session
from workbench.runtimes.catalog import open_runtime
from workbench.samples.base import Samples
from workbench.scenario import DEFAULT_TIMEOUT, Progress, Scenario
from workbench.targets import load_target
from workbench.workload import Workload, find_operand

EVERY_BLOCK = "*"


def verify(
    folder: Path,
    runtimes: Sequence[str],
    gate: Gate | None = None,
    *,
    blocks: Sequence[str] = (),
    parent: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Report:
    """With `blocks`, each of those runs alone on its recorded inputs."""
    receipt = read_receipt(folder)
    check_chain(folder, receipt)
    if parent and read_receipt(parent).digest != receipt.parent:
        raise InputError(f"{folder} was not recorded with {parent} as its parent.")
    whole = _Replayer.of(folder, receipt)
    graph = whole.workload.job.graph
    known = find_blocks(graph, folder / BLOCKS_FILE)
    with ExitStack() as stack:
        opened = [stack.enter_context(open_runtime(name, timeout=timeout)) for name in runtimes]
        if not blocks:
            report = whole.compare(opened, gate, progress)
            return replace(report, blocks=known if len(known) > 1 else [])
        chosen = _chosen(known, blocks)
        parts = [whole.block(block) for block in chosen]
        reports = [(part.compare(opened, gate, progress), part.recorded.origins) for part in parts]
    return replace(merged(reports, graph, receipt.subgraph), blocks=chosen)


class _Recorded(Runtime, Session, Samples):
    """The goldens, as the samples and as the run to compare against."""

    def __init__(
        self, reader: ShardReader, receipt: Receipt, job: Job, origins: Mapping[int, int]
    ) -> None:
        self.name = "the goldens"
        self.count, self.seed = receipt.samples, receipt.seed
        version = f"{receipt.runtime} {receipt.versions.get('runtime', '')}"
        self.about = About(version, receipt.cpu)
        self.reader, self.receipt = reader, receipt
        self.origins = origins
        """Each tensor's index in the recorded model."""
        self._job = job
        self._done = 0

    def read(self, start: int, stop: int) -> Values:
        graph = self._job.graph
        values = self._stored(graph.inputs, start, stop)
        for index in set(graph.inputs) - values.keys():
            raise InputError(
                f'"{graph.tensors[index].name}" was not recorded, so nothing can start from it.'
            )
        return values

    def open(self, job: Job) -> Session:
        return self

    def run(self, inputs: Values, samples: int) -> Trace:
        wanted = [*self._job.wanted, *self._job.variables]
        values = self._stored(wanted, self._done, self._done + samples)
        self._done += samples
        return Trace(values, {i: "it was not recorded" for i in wanted if i not in values})

    def _stored(self, indices: Sequence[int], start: int, stop: int) -> dict[int, Array]:
        found = self.reader.read([self.origins[index] for index in indices], start, stop)
        return {i: found[self.origins[i]] for i in indices if self.origins[i] in found}


@dataclass(frozen=True)
class _Replayer:
    workload: Workload
    recorded: _Recorded

    @classmethod
    def of(cls, folder: Path, receipt: Receipt) -> "_Replayer":
        target = replace(load_target(folder / MODEL_FILE), name=receipt.name)
        model, index = target.model, receipt.subgraph
        if not 0 <= index < len(model.graphs) or receipt.samples != sum(
            s.samples for s in receipt.shards
        ):
            raise InputError(
                f"{folder}: the receipt does not describe this model and these samples."
            )
        if receipt.shapes:
            graph = model.graphs[index]
            shapes = {find_operand(graph, key): tuple(x) for key, x in receipt.shapes.items()}
            model = with_input_shapes(model, index, shapes)
        job = Job(
            model, target.content, index, sequence=receipt.sequence, resized=bool(receipt.shapes)
        )
        reader = ShardReader(folder, receipt.shards, job.graph)
        recorded = _Recorded(reader, receipt, job, {i: i for i in range(len(job.graph.tensors))})
        again = Scenario(
            inputs=folder / INPUTS_FOLDER,
            sequence=receipt.sequence,
            signature=receipt.signature,
            shapes=receipt.shapes,
        )
        return cls(
            Workload(target, job, recorded, (target.spelling, *again.as_arguments())), recorded
        )

    def block(self, block: Block) -> "_Replayer":
        whole, reader = self.workload.job, self.recorded.reader
        model, indices = sliced(whole.model, whole.graph_index, block.operators)
        origins = {new: old for old, new in indices.items()}
        # What the block reads has the recorded shapes, whatever the model declares.
        first = reader.read([origins[index] for index in model.graphs[0].inputs], 0, 1)
        model = with_input_shapes(model, 0, {indices[i]: x.shape[1:] for i, x in first.items()})
        job = replace(whole, model=model, content=write_model(model), graph_index=0)
        recorded = _Recorded(reader, self.recorded.receipt, job, origins)
        return _Replayer(replace(self.workload, job=job, samples=recorded), recorded)

    def compare(
        self, runtimes: Sequence[Runtime], gate: Gate | None, progress: Progress | None
    ) -> Report:
        return compare(self.workload, runtimes, gate, against=self.recorded, progress=progress)


def _chosen(known: list[Block], names: Sequence[str]) -> list[Block]:
    spellings = [block.name for block in known]
    for name in set(names) - {EVERY_BLOCK, *spellings}:
        hint = did_you_mean(name, spellings) or f"The blocks are: {', '.join(spellings)}."
        raise InputError(f'The goldens have no block "{name}". {hint}')
    return [block for block in known if block.name in names or EVERY_BLOCK in names]

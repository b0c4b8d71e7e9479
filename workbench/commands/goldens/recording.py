"""`workbench record`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flatbuf.model import Graph
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.executor import Trace
from kernels_ref.linear.worst_case import accumulator_range
from kernels_ref.step import Values
from workbench.commands.goldens.c_header import c_header
from workbench.commands.goldens.receipt import (
    BLOCKS_FILE,
    GIT_ATTRIBUTES,
    GIT_FILE,
    MODEL_FILE,
    OperatorRecord,
    Receipt,
    chain_of,
    read_receipt,
    recorded_files,
    write_receipt,
)
from workbench.commands.goldens.shards import ShardReader, ShardWriter
from workbench.inputs.blocks import Grouping, blocks_of, find_blocks
from workbench.inputs.job import Job
from workbench.inputs.runtime_name import RuntimeName
from workbench.inputs.scenario import DEFAULT_TIMEOUT, Progress, Scenario
from workbench.inputs.targets import Target, TargetLike
from workbench.inputs.workload import Workload, find_operand, prepare
from workbench.judging.comparison import run_comparison
from workbench.judging.watching import producer_of
from workbench.reports.json_format import to_json
from workbench.reports.report import Report, Run
from workbench.runtimes.base import Runtime, Session
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.reference import executor_for
from workbench.support.errors import InputError, RuntimeFailure
from workbench.support.files import whole_folder, write_file
from workbench.support.versions import own_versions

_RECIPE_FOLDER = "recipe"
_CPU_INFO = Path("/proc/cpuinfo")
_MOST_HEADER_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class Recorded:
    receipt: Receipt
    report: Report
    """The recorded run, judged against the reference kernels."""


def record(
    target: TargetLike,
    folder: Path,
    runtime: str = "ref",
    scenario: Scenario | None = None,
    *,
    blocks: Grouping = None,
    parent: Path | None = None,
    headers: Sequence[str] = (),
    overwrite: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Recorded:
    """`headers` names operands whose operators also get a C header."""
    scenario = scenario or Scenario()
    ancestor = read_receipt(parent).digest if parent else None
    with (
        open_runtime(runtime, timeout=timeout) as opened,
        whole_folder(folder, overwrite=overwrite, listing=recorded_files) as draft,
    ):
        workload = prepare(target, scenario, [opened])
        job = workload.job
        files = [*_write_sources(workload, blocks, draft)]
        recorder = _Recorder(opened, ShardWriter(draft, job.graph))
        comparison = run_comparison(workload, [recorder], progress=progress)
        if failure := comparison.model_failure():
            raise failure
        report = comparison.report
        recorder.writer.flush()
        shards, (run,) = recorder.writer.shards, report.runs
        files += [name for shard in shards for name in (shard.inputs, shard.operands)]
        files += _write_headers(
            workload, headers, ShardReader(draft, shards, job.graph), run, draft
        )
        resized = job.graph.inputs if job.resized else ()
        receipt = Receipt(
            name=workload.target.name,
            parent=ancestor,
            runtime=runtime,
            versions={"runtime": run.version, **run.details, **own_versions()},
            cpu=_cpu(run),
            seed=report.seed,
            samples=report.samples,
            cases=report.samples * len(run.produced),
            subgraph=job.graph_index,
            signature=scenario.signature,
            sequence=job.sequence,
            shapes={job.graph.keys[i]: list(job.graph.tensors[i].shape) for i in resized},
            arithmetic=list(_arithmetic(job, run)),
            unrecorded={job.graph.keys[i]: why for i, why in recorder.unrecorded.items()},
            shards=shards,
            chain=chain_of(draft, files, ancestor),
        )
        if not (folder / GIT_FILE).exists() or GIT_FILE in recorded_files(folder):
            write_file(draft / GIT_FILE, GIT_ATTRIBUTES)  # One that the user edited stays.
        write_receipt(receipt, draft)
        return Recorded(read_receipt(draft), report)


class _Recorder(Runtime):
    """Passes a runtime's traces on to the judge, and writes them down on the way."""

    def __init__(self, runtime: Runtime, writer: ShardWriter) -> None:
        self.name = runtime.name
        self.writer = writer
        self.unrecorded: dict[int, str] = {}
        self._runtime = runtime

    def open(self, job: Job) -> Session:
        return _RecordingSession(self._runtime.open(job), partial(self._keep, job.graph))

    def _keep(self, graph: Graph, inputs: Values, trace: Trace, samples: int) -> None:
        self.unrecorded |= trace.missing
        for index in trace.missing.keys() & {*graph.inputs, *graph.outputs}:
            why = trace.missing[index]
            raise RuntimeFailure(f'{self.name} cannot give "{graph.keys[index]}": {why}')
        values = {**inputs, **trace.values}
        self.writer.add({i: x for i, x in values.items() if i not in trace.missing}, samples)


class _RecordingSession(Session):
    def __init__(self, session: Session, keep: Callable[[Values, Trace, int], None]) -> None:
        self.info = session.info
        self._session, self._keep = session, keep

    def run(self, inputs: Values, samples: int) -> Trace:
        trace = self._session.run(inputs, samples)
        self.info = self._session.info
        self._keep(inputs, trace, samples)
        return trace

    def close(self) -> None:
        self._session.close()


def _write_sources(workload: Workload, grouping: Grouping, folder: Path) -> Iterator[str]:
    target, graph = workload.target, workload.job.graph
    blocks = find_blocks(graph, grouping, target.recipe) or blocks_of(
        graph, ["model"] * len(graph.ops)
    )
    contents: dict[str, bytes | str] = {
        **_recipe_files(target),
        MODEL_FILE: target.whole,
        BLOCKS_FILE: to_json({"schema": 1, "blocks": blocks}),
    }
    for name, content in contents.items():
        write_file(folder / name, content)
        yield name


def _recipe_files(target: Target) -> dict[str, bytes]:
    """The recipe and its data files, in a folder of their own so that no name can clash."""
    if target.recipe is None:
        return {}
    folder = target.recipe.parent
    names = (target.recipe.name, *target.data_files)
    return {f"{_RECIPE_FOLDER}/{name}": (folder / name).read_bytes() for name in names}


def _write_headers(
    workload: Workload, operands: Sequence[str], reader: ShardReader, run: Run, folder: Path
) -> list[str]:
    graph, samples = workload.job.graph, workload.samples.count
    executor, written = executor_for(workload.job), {}
    for operand in operands:
        step = producer_of(executor, find_operand(graph, operand))
        wanted = {*step.needs, *step.op.outputs}
        if samples * sum(graph.tensors[index].size for index in wanted) > _MOST_HEADER_ELEMENTS:
            raise InputError(
                f'A C header for "{operand}" would pass the limit of {_MOST_HEADER_ELEMENTS:,} '
                "elements. Record fewer samples."
            )
        if (recorded := reader.read(wanted, 0, samples)).keys() != wanted:
            raise InputError(f'{run.runtime} did not give all the values around "{operand}".')
        written[f"op{step.index}.h"] = c_header(step, recorded, samples, run.runtime)
    for name, text in written.items():
        write_file(folder / name, text)
    return list(written)


def _cpu(run: Run) -> str:
    """The architecture and, for a run on this machine, the processor's name."""
    if RuntimeName.parse(run.runtime).place is None and run.machine:
        with suppress(OSError):
            if name := re.search(r"(?im)^model(?: name)?\s*: (\D.*)", _CPU_INFO.read_text()):
                return f"{run.machine}, {name[1]}"
    return run.machine


def _arithmetic(job: Job, run: Run) -> Iterator[OperatorRecord]:
    for row in run.produced:
        reach = None
        with suppress(InvalidOperator, Unsupported):
            reach = accumulator_range(job.model, job.graph, row.op_index)
        yield OperatorRecord(
            index=row.op_index,
            op=row.op,
            operand=row.key,
            verdict=row.verdict,
            rules=row.rules,
            accumulator_bound=int(reach.magnitude.max(initial=0)) if reach else None,
            accumulator_bits=reach.bits if reach else None,
        )

"""From a target and a runtime to the first wrong operator."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from workbench.commands.bisection import devices
from workbench.commands.bisection.result import Bisection, Status
from workbench.commands.bisection.search import Search
from workbench.inputs.scenario import DEFAULT_TIMEOUT, FilePath, Progress, Scenario
from workbench.inputs.targets import TargetLike
from workbench.inputs.workload import MAX_ELEMENTS, Workload, prepare
from workbench.judging.gate import Gate
from workbench.reports.report import ModelInfo
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.dump import DumpRuntime
from workbench.support.errors import InputError


def bisect(
    target: TargetLike,
    runtime: str | None = None,
    scenario: Scenario | None = None,
    gate: Gate | None = None,
    *,
    by_hand: FilePath | None = None,
    max_runs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Bisection:
    """Find the first wrong operator, by running ever shorter or longer beginnings of the model.

    With `by_hand` in place of `runtime`, the next model to run is written into that folder, and
    the result is `waiting` until its outputs lie beside it. Raises `InputError` for a bad file or
    argument, and `RuntimeFailure` if the runtime cannot run the untouched model.
    """
    if (runtime is None) == (by_hand is None):
        raise InputError("Give either --runtime RUNTIME or --by-hand DIR.")
    with ExitStack() as stack:
        device: devices.Device = partial(devices.by_hand, Path(by_hand or ""))
        if runtime is not None:
            opened = stack.enter_context(open_runtime(runtime, timeout=timeout))
            if isinstance(opened, DumpRuntime):
                raise InputError("A dump cannot be run again. For its device, use --by-hand DIR.")
            device = partial(devices.on_runtime, opened)
        workload = prepare(target, scenario or Scenario(), every_operand=False)
        _check_size(workload)
        name = runtime or "the device"
        search, waiting = Search(workload, name, device, gate or Gate()), None
        with workload.blamed():
            try:
                search.run(max_runs or 3 * search.usual_runs, progress)
            except devices.Waiting as wait:
                waiting = str(wait.folder)
            stretches = list(search.stretches().values())
            wrong = next((stretch for stretch in stretches if stretch.status == "wrong"), None)
            at = wrong.first if wrong and wrong.first == wrong.last else None
            alone = search.is_wrong_alone(at) if runtime and at is not None else None
    status: Status = "sound" if all(s.status == "sound" for s in stretches) else "undecided"
    status = "waiting" if waiting else "wrong" if wrong else status
    is_checked = any(stretch.status == "sound" for stretch in stretches)
    allows_unchecked = is_checked and gate is not None and gate.allow_unchecked
    return Bisection(
        status=status,
        passed=status == "sound" or (status == "undecided" and allows_unchecked),
        model=ModelInfo(workload.target.name, workload.target.sha256),
        runtime=name,
        operators=search.operators,
        samples=workload.samples.count,
        runs=search.runs,
        op_index=at,
        op=None if at is None else workload.job.graph.ops[at].label,
        wrong_alone=alone,
        stretches=stretches,
        next_folder=waiting,
        notes=[*workload.target.notes, *workload.samples.notes],
        warnings=[*workload.warnings, *search.warnings],
    )


def _check_size(workload: Workload) -> None:
    """The values at each cut are held for all the samples at once."""
    graph, count = workload.job.graph, workload.samples.count
    if not graph.producers.keys() & set(graph.outputs):
        raise InputError(f"{workload.target.spelling}: no operator computes an output of it.")
    largest = max(graph.tensors[index].size for index in (*graph.inputs, *graph.producers))
    if largest * count > MAX_ELEMENTS:
        raise InputError(
            f"{count:,} samples of this model are too many to bisect at once. "
            f"Add --samples {max(1, MAX_ELEMENTS // largest)}, or give only those that go wrong."
        )

"""Isolates the operator that produces an operand, and shrinks it if a runtime can run it."""

from dataclasses import dataclass

import numpy as np

from kernels_ref.executor import Executor
from workbench.inputs.workload import Workload
from workbench.judging.watching import watch
from workbench.reduce.bundle import Evidence
from workbench.reduce.shrinker import judged, shrink
from workbench.reduce.specimen import Specimen
from workbench.runtimes.base import Runtime
from workbench.runtimes.dump import DumpRuntime
from workbench.runtimes.replay import Replay
from workbench.support.errors import InputError


@dataclass(frozen=True)
class Extraction:
    original: Specimen
    evidence: Evidence
    runs: int = 0
    """How many runs the shrinking took."""
    warning: str | None = None


def isolate(
    workload: Workload,
    operand: str,
    runtime: Runtime,
    *,
    sample: int | None = None,
    shrinks: bool = True,
) -> Extraction:
    watched = watch(workload, operand, [runtime], sample)
    worst, original = watched.require_worst(), Specimen.of(workload.job, watched)
    in_graph = watched.history[: worst.sample + 1] if original.sequence else [worst.values]
    if watched.operand not in worst.values:
        raise InputError(f'{runtime.name} has no values for "{operand}".')
    observed = np.concatenate([values[watched.operand] for values in in_graph])
    known = Executor(original.model, sequence=original.sequence).run(original.inputs, len(observed))
    replay = Replay(runtime.name, {**known.values, original.output: observed})
    row = judged(original, replay)
    assert row
    as_found = Evidence(original, runtime.name, worst.run.info, observed, row)
    if not row.differs:
        return Extraction(
            original, as_found, warning="This operand does not differ on these samples."
        )
    if isinstance(runtime, DumpRuntime) or not shrinks:
        return Extraction(original, as_found)
    alone = judged(original, runtime)
    if not alone or not alone.differs:
        warning = "Run alone, the operator does not differ: the rest of the graph plays a part."
        return Extraction(original, as_found, warning=warning)
    specimen, row, runs = shrink(original, alone, runtime)
    with runtime.open(specimen.workload().job) as session:
        observed = session.run(specimen.inputs, specimen.samples).values[specimen.output]
    return Extraction(original, Evidence(specimen, runtime.name, session.info, observed, row), runs)

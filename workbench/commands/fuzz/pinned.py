"""`fuzz --pin`: pins a case, and looks for a proved operator on which runtimes still differ."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kernels_ref.executor import Trace
from kernels_ref.results import differs
from workbench.commands.fuzz.trial import CaseId, Trial
from workbench.inputs.workload import Workload
from workbench.linting.run import pinning_faults
from workbench.pinning.pin import pin_model
from workbench.pinning.proof.records import OperatorProof, Proof
from workbench.reports.report import Verdict
from workbench.runtimes.base import Runtime
from workbench.runtimes.failures import ModelFailure, Refusal
from workbench.runtimes.reference import ReferenceRuntime
from workbench.support.text import count
from workbench.synthetic.case import Case


def pinned_case(case: CaseId) -> tuple[Case, Proof]:
    """Both forms of pinning take turns."""
    drawn = case.draw()
    pinned = pin_model(drawn.model, pinning_faults, margin=case.number % 2 == 0)
    workload = drawn.workload()
    inputs = workload.samples.read(0, workload.samples.count)
    return replace(drawn, model=pinned.model, inputs=inputs), pinned.proof


def try_pinned(case: CaseId, runtimes: Sequence[Runtime]) -> Trial:
    """Each runtime is held to the reference kernels, and so to every other.

    A runtime that cannot run the original is left out. Raises `RuntimeFailure` only if a runtime
    is missing or out of reach.
    """
    pinned, proof = pinned_case(case)
    if not any(entry.proved for entry in proof.operators):
        return _unproved(case, proof)
    workload, failures = pinned.workload(str(case)), []
    expected = _traces(workload, ReferenceRuntime("ref"))
    for runtime in runtimes:
        try:
            observed = _traces(workload, runtime)
        except ModelFailure as failure:
            if proof.proved and _runs(case.workload(), runtime):
                first = proof.operators[0]
                detail = f"{first.op} pinned: {runtime.name} runs only the original: {failure}"
                return Trial(case, Verdict.UNEXPLAINED, detail)
            failures.append(failure)
            continue
        for entry, found in _differences(workload, proof, expected, observed):
            detail = f"{entry.op} proved: on {runtime.name}, {found} from the reference kernels"
            return Trial(case, Verdict.UNEXPLAINED, detail, entry.operand or "")
    if len(failures) == len(runtimes):
        result = "refused" if isinstance(failures[0], Refusal) else "crashed"
        return Trial(case, result, str(failures[0]))
    return Trial(case, Verdict.EXACT) if proof.proved else _unproved(case, proof)


def _unproved(case: CaseId, proof: Proof) -> Trial:
    entry = proof.unproved[0]
    return Trial(case, Verdict.UNCHECKED, f"{entry.op} is not proved: {entry.reason}")


def _traces(workload: Workload, runtime: Runtime) -> list[Trace]:
    with runtime.open(workload.job) as session:
        return [session.run(*batch) for batch in workload.batches_of_one_shape()]


def _runs(workload: Workload, runtime: Runtime) -> bool:
    try:
        _traces(workload, runtime)
    except ModelFailure:
        return False
    return True


def _differences(
    workload: Workload, proof: Proof, expected: list[Trace], observed: list[Trace]
) -> Iterator[tuple[OperatorProof, str]]:
    """The proved operators that are given the same inputs, and do not give the same outputs."""
    graph = workload.job.graph
    for ours, theirs in zip(expected, observed, strict=True):
        doubtful: set[int] = set()
        for entry in (entry for entry in proof.operators if entry.subgraph == 0):
            op = graph.ops[entry.op_index]
            is_owed = entry.proved and doubtful.isdisjoint(op.inputs)
            for index in op.outputs:
                if index not in ours.values or index not in theirs.values:
                    doubtful |= set() if is_owed else {index}
                elif unequal := _unequal(ours, theirs, index):
                    doubtful.add(index)
                    if is_owed:
                        yield entry, f"{count(unequal, 'element')} differ"
                elif is_owed and proof.proved and index in theirs.missing:
                    yield entry, f"the untouched model differs ({theirs.missing[index]})"


def _unequal(ours: Trace, theirs: Trace, index: int) -> int:
    first, second = ours.values[index], theirs.values[index]
    if first.size != second.size:
        return max(first.size, second.size)
    return int(np.count_nonzero(differs(first.ravel(), second.ravel())))

"""A suite's task: one target on the runtimes of one place."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kernels_ref.step import Values
from workbench import __version__
from workbench.commands.suite.demands import Judged, LoadedDemands
from workbench.commands.suite.plan import Entry
from workbench.inputs.runtime_name import RuntimeName
from workbench.inputs.samples.arrays import ArraySamples
from workbench.inputs.samples.base import Samples
from workbench.inputs.scenario import DEFAULT_TIMEOUT
from workbench.inputs.workload import Workload, prepare
from workbench.parallel.pools import reads_files
from workbench.parallel.runtime_cache import RuntimeCache
from workbench.reports.json_format import to_json
from workbench.reports.report import Report, Run
from workbench.runtimes.base import RuntimeInfo
from workbench.support import plugin_loading
from workbench.support.errors import InputError

MAX_TRAVELLING_BYTES = 256 << 20

_RECORD_SCHEMA = 1


@dataclass(frozen=True)
class Checked(Judged):
    record: str | None = None
    """What to keep for `--resume`, if it passed."""
    is_reused: bool = False


@dataclass(frozen=True)
class Check:
    entry: Entry
    runtimes: tuple[str, ...]
    earlier: bytes | None = None
    """The record of the last run, to reuse if it still holds."""
    loaded: Workload | None = None
    demands: LoadedDemands | None = None

    @property
    def reads_files(self) -> bool:
        return any(map(reads_files, self.runtimes))

    def packed(self) -> Self:
        workload = self._load(None)
        demands = self.entry.demands.loaded(workload.target, self.entry.scenario)
        if self.entry.scenario.files:
            workload = _in_memory(workload)
            if exam := demands.exam:
                demands = replace(demands, exam=replace(exam, workload=_in_memory(exam.workload)))
        return replace(self, loaded=workload, demands=demands)

    def run(self, cache: RuntimeCache) -> Checked:
        workload = self.loaded or self._load(cache)
        if self.entry.demands.evaluates or self.entry.demands.lints:
            return self._with_demands(workload, cache)
        # Such runtimes have no version that would tell when their files change.
        has_delegate = any(RuntimeName.parse(name).engine == "delegate" for name in self.runtimes)
        fingerprint = None if self.reads_files or has_delegate else self._fingerprint(workload)
        earlier = _recorded(self.earlier, fingerprint) if self.earlier and fingerprint else None
        if earlier and all(_same(run, cache.info(run.runtime, workload)) for run in earlier.runs):
            return Checked(earlier, is_reused=True)
        report = self._compare(workload, cache)
        if not (report.passed and fingerprint):
            return Checked(report)
        record = {"schema": _RECORD_SCHEMA, "fingerprint": fingerprint, "report": report}
        return Checked(report, record=to_json(record))

    def _with_demands(self, workload: Workload, cache: RuntimeCache) -> Checked:
        """It is never kept for `--resume`: labels and tools change unseen by the fingerprint."""
        entry, runtimes = self.entry, [cache.runtime(name) for name in self.runtimes]
        demands = self.demands or entry.demands.loaded(workload.target, entry.scenario, runtimes)
        report = self._compare(workload, cache)
        return Checked(**vars(demands.judge(report, runtimes, DEFAULT_TIMEOUT)))

    def _compare(self, workload: Workload, cache: RuntimeCache) -> Report:
        gate, are_default = self.entry.gate, self.entry.has_default_runtimes
        return cache.compare(workload, self.runtimes, gate, are_default=are_default)

    def _load(self, cache: RuntimeCache | None) -> Workload:
        runtimes = [cache.runtime(name) for name in self.runtimes] if cache else []
        workload = prepare(self.entry.target, self.entry.scenario, runtimes)
        target = replace(workload.target, name=self.entry.name)
        return replace(workload, target=target).grouped()

    def _fingerprint(self, workload: Workload) -> str:
        """Of all that decides the report, but for the runtimes' versions."""
        target = workload.target
        facts = [
            __version__,
            repr(plugin_loading.loaded),
            target.sha256,
            target.notes,
            workload.warnings,
            workload.blocks,
        ]
        options = replace(self.entry, runtimes=self.runtimes)
        digest = hashlib.sha256(to_json([*facts, options]).encode())
        for inputs, _ in workload.batches():
            for values in inputs.values():
                # An array of strings holds only their addresses.
                is_text = values.dtype.hasobject
                digest.update(repr(values.tolist()).encode() if is_text else values.tobytes())
        return digest.hexdigest()


def _recorded(record: bytes, fingerprint: str) -> Report | None:
    """A record that is damaged, or from another release, only costs running the job again."""
    from workbench.reports.saved import decode_report

    try:
        document = json.loads(record)
        if (document["schema"], document["fingerprint"]) != (_RECORD_SCHEMA, fingerprint):
            return None
        report = decode_report(document["report"], Path())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, InputError):
        return None
    return report if report.passed else None


def _same(run: Run, info: RuntimeInfo | None) -> bool:
    then = run.version, run.machine, run.details
    return info is not None and then == (info.version, info.machine, dict(info.details))


def _in_memory(workload: Workload) -> Workload:
    samples = workload.samples
    size = samples.count * sum(values.nbytes for values in samples.read(0, 1).values())
    if size > MAX_TRAVELLING_BYTES:
        raise InputError(
            f"{workload.target.spelling}: its samples take {size >> 20:,} MiB, and a job can carry "
            f"{MAX_TRAVELLING_BYTES >> 20} MiB to a cluster. Take fewer with --samples."
        )
    return replace(workload, samples=_Travelling(samples))


class _Travelling(ArraySamples):
    """With the floats that were quantized, which a float model is to get as they were."""

    def __init__(self, samples: Samples) -> None:
        super().__init__(samples.read(0, samples.count), samples.notes)
        self._unrounded = ArraySamples(samples.unrounded(0, samples.count))

    def unrounded(self, start: int, stop: int) -> Values:
        return self._unrounded.read(start, stop)

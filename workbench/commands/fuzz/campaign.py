"""`workbench fuzz`: many cases within a budget."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from workbench.commands.fuzz.pinned import pinned_case, try_pinned
from workbench.commands.fuzz.saving import save_trial
from workbench.commands.fuzz.trial import CaseId, Trial, try_case
from workbench.inputs.scenario import Progress
from workbench.parallel.pools import open_pool, reads_files
from workbench.parallel.runtime_cache import RuntimeCache
from workbench.parallel.task import Outcome
from workbench.pinning.pin import can_pin
from workbench.reduce.bundle import bundle_files, save_case
from workbench.reports.report import Verdict
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import InputError, InternalError
from workbench.support.files import whole_folder, write_file
from workbench.synthetic.case import rotation

DEFAULT_CASES = 1000

_CASES_PER_TRIP = 20
_MOST_FLOAT_CASES = 200


@dataclass
class Campaign:
    runtime: str
    seed: int
    schema: int = 1
    pinned: bool = False
    """Whether the cases were pinned. Then `exact` means proved and identical everywhere."""
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """Per generator, the number of cases with each result."""
    notable: list[Trial] = field(default_factory=list)
    """The cases that would fail `diff`."""
    lost: list[str] = field(default_factory=list)
    """The cases that ended our own process or met a bug of ours. They count as unchecked."""

    @property
    def totals(self) -> Counter[str]:
        return sum(self.counts.values(), Counter())

    @property
    def checked_nothing(self) -> bool:
        return not any(self.totals[verdict] for verdict in set(Verdict) - {Verdict.UNCHECKED})

    @property
    def passed(self) -> bool:
        return not (self.totals[Verdict.UNEXPLAINED] or self.checked_nothing)

    def add(self, trial: Trial) -> None:
        self.counts[trial.case.generator][trial.result] += 1
        if trial.detail:
            self.notable.append(trial)


def case_ids(seed: int, only: Sequence[str]) -> Iterator[CaseId]:
    """Endless. A generator's nth case is the same whichever others take part."""
    numbers: defaultdict[str, Iterator[int]] = defaultdict(count)
    return (CaseId(name, seed, next(numbers[name])) for name in cycle(rotation(only)))


def _quantized(ids: Iterator[CaseId]) -> Iterator[CaseId]:
    misses = 0
    for case in ids:
        misses = 0 if can_pin(case.draw().model) else misses + 1
        if not misses:
            yield case
        elif misses == _MOST_FLOAT_CASES:
            raise InputError("These generators draw only float models, which cannot be pinned.")


@dataclass(frozen=True)
class Attempt:
    """One case as a pool's task. Its result is the trial, and a find's files by relative path."""

    case: CaseId
    runtimes: tuple[str, ...]
    pinned: bool = False

    def packed(self) -> Self:
        return self

    def run(self, cache: RuntimeCache) -> tuple[Trial, dict[Path, bytes]]:
        runtimes = [cache.runtime(name) for name in self.runtimes]
        trial = try_pinned(self.case, runtimes) if self.pinned else try_case(self.case, *runtimes)
        if trial.result != Verdict.UNEXPLAINED:
            return trial, {}
        with TemporaryDirectory(prefix="workbench.") as scratch:
            folder = Path(scratch, str(self.case))
            if self.pinned:
                comment = f"On {', '.join(self.runtimes)}: {trial.detail}"
                save_case(pinned_case(self.case)[0], folder, " ".join(comment.split()))
            else:
                save_trial(trial, runtimes[0], folder)
            files = (path for path in folder.rglob("*") if path.is_file())
            return trial, {path.relative_to(folder): path.read_bytes() for path in files}


def fuzz(
    runtimes: Sequence[str],
    *,
    pinned: bool = False,
    folder: Path,
    seed: int = 0,
    cases: int | None = None,
    seconds: float | None = None,
    only: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout: float,
    progress: Progress,
) -> Campaign:
    """Stop at whichever budget ends first, and save each unexplained case under `folder`.

    The same cases give the same campaign, however many processes or machines share them.
    """
    cases = cases or (None if seconds else DEFAULT_CASES)
    if len(runtimes) > 1 and not pinned:
        raise InputError("Name one runtime. Only --pin compares several.")
    device = None
    for runtime in runtimes:
        if scheduler is not None and reads_files(runtime):
            raise InputError(f"{runtime} is a file here, which a cluster lacks. Drop --scheduler.")
        with open_runtime(runtime) as unstarted:
            device = device or unstarted.device
    drawn = case_ids(seed, only)
    ids = islice(_quantized(drawn) if pinned else drawn, cases)
    deadline = time.monotonic() + (seconds or float("inf"))
    waiting: dict[int, CaseId] = {}

    def attempts() -> Iterator[tuple[int, Attempt]]:
        for number, case in enumerate(ids):
            if number and time.monotonic() > deadline:
                return
            waiting[number] = case
            yield number, Attempt(case, tuple(runtimes), pinned)

    campaign, early, added = Campaign(", ".join(runtimes), seed, pinned=pinned), {}, 0
    with closing(open_pool(jobs, scheduler, timeout, expected=1)) as pool:
        for number, outcome in pool.run({device: attempts()}, batch=_CASES_PER_TRIP):
            early[number] = _trial(waiting.pop(number), outcome, folder, campaign)
            while added in early:  # In the order of drawing, not of finishing.
                campaign.add(early.pop(added))
                added += 1
            progress(added + len(early), cases or 0)
    return campaign


def _trial(
    case: CaseId,
    outcome: Outcome[tuple[Trial, dict[Path, bytes]]],
    folder: Path,
    campaign: Campaign,
) -> Trial:
    if isinstance(outcome, InternalError):
        campaign.lost.append(f"{case}: {outcome}")
        return Trial(case, Verdict.UNCHECKED, str(outcome))
    if isinstance(outcome, Exception):
        raise outcome
    trial, files = outcome
    if files:
        with whole_folder(folder / str(case), overwrite=True, listing=bundle_files) as draft:
            for name, content in files.items():
                write_file(draft / name, content)
    return trial

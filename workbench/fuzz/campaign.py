"""`workbench fuzz`: many cases within a budget."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from pathlib import Path

from workbench.fuzz.case import rotation
from workbench.fuzz.saving import save_trial
from workbench.fuzz.trial import CaseId, Trial, try_case
from workbench.report import Verdict
from workbench.runtimes.catalog import open_runtime
from workbench.scenario import Progress

DEFAULT_CASES = 1000


@dataclass
class Campaign:
    runtime: str
    seed: int
    schema: int = 1
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """Per generator, the number of cases with each result."""
    notable: list[Trial] = field(default_factory=list)
    """The cases that were neither exact, explained nor within."""

    @property
    def totals(self) -> Counter[str]:
        return sum(self.counts.values(), Counter())

    def add(self, trial: Trial) -> None:
        self.counts[trial.case.generator][trial.result] += 1
        if trial.detail:
            self.notable.append(trial)


def case_ids(seed: int, only: Sequence[str]) -> Iterator[CaseId]:
    """Endless. A generator's nth case is the same whichever others take part."""
    numbers: defaultdict[str, Iterator[int]] = defaultdict(count)
    return (CaseId(name, seed, next(numbers[name])) for name in cycle(rotation(only)))


def fuzz(
    runtime: str,
    *,
    folder: Path,
    seed: int = 0,
    cases: int | None = None,
    seconds: float | None = None,
    only: Sequence[str] = (),
    timeout: float,
    progress: Progress,
) -> Campaign:
    """Stop at whichever budget ends first, and save each unexplained case under `folder`."""
    cases = cases or (None if seconds else DEFAULT_CASES)
    deadline = time.monotonic() + (seconds or float("inf"))
    campaign = Campaign(runtime, seed)
    with open_runtime(runtime, timeout=timeout) as opened:
        for done, case in enumerate(islice(case_ids(seed, only), cases), start=1):
            trial = try_case(case, opened)
            campaign.add(trial)
            if trial.result == Verdict.UNEXPLAINED:
                save_trial(trial, opened, folder / str(case))
            progress(done, cases or 0)
            if time.monotonic() > deadline:
                break
    return campaign

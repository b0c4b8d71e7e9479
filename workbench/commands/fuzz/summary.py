"""A campaign as plain text."""

from collections import Counter
from pathlib import Path

from workbench.commands.fuzz.campaign import Campaign
from workbench.commands.fuzz.trial import RESULTS, Trial
from workbench.reduce.bundle import INPUT_FILE
from workbench.reports.report import Verdict
from workbench.support.text import count, table, wrap

_CASES_SHOWN = 10
_ACCOUNTED_FOR = (Verdict.EXACT, Verdict.EXPLAINED, Verdict.WITHIN)


def render(campaign: Campaign, folder: Path, *, verbose: bool) -> list[str]:
    totals = campaign.totals
    found = totals[Verdict.UNEXPLAINED]
    cases = f"{count(totals.total(), 'case')} on {campaign.runtime}, seed {campaign.seed}"
    verdict = f"No known arithmetic explains {found:,} of" if found else "Nothing unexplained in"
    if campaign.pinned:
        verdict = f"Pinning fails in {found:,} of" if found else "No proved operator differs in"
    if campaign.checked_nothing:
        verdict = "Nothing was checked in"
    lines = [*wrap(f"{verdict} {cases}.", "PASS  " if campaign.passed else "FAIL  "), ""]

    def row(name: str, counts: Counter[str]) -> list[str]:
        return [name, *(f"{counts[result]:,}" for result in RESULTS)]

    rows = [
        row(name, counts)
        for name, counts in campaign.counts.items()
        if verbose or counts[Verdict.UNEXPLAINED] or counts[Verdict.UNCHECKED] or counts["crashed"]
    ]
    lines += table(
        ["generator", *(f">{result}" for result in RESULTS)], [*rows, row("all", totals)]
    )
    if campaign.pinned and totals[Verdict.UNCHECKED]:
        lines += ["An unchecked case has an operator that is not proved. --verbose says why."]
    if faulty := sum(trial.result in _ACCOUNTED_FOR for trial in campaign.notable):
        lines += [f"A named fault shows in {count(faulty, 'case')}. --verbose says which."]
    unexplained = [trial for trial in campaign.notable if trial.result == Verdict.UNEXPLAINED]
    if known := [trial for trial in unexplained if trial.faults]:
        lines += ["", *_known(known)]
    listed = [t for t in unexplained if not t.faults]
    listed = campaign.notable if verbose or campaign.checked_nothing else listed
    lines += [""] if listed else []
    for trial in listed if verbose else listed[:_CASES_SHOWN]:
        lines += wrap(f"{trial.case}: {trial.result}: {trial.detail}", "", "    ")
    if found:
        lines += ["", *wrap(f"Each is saved in {folder}, with its samples in {INPUT_FILE}.")]
    return lines


def _known(trials: list[Trial]) -> list[str]:
    by_fault: dict[str, list[Trial]] = {}
    for trial in trials:
        by_fault.setdefault(", ".join(trial.faults), []).append(trial)
    rows = [[fault, f"{len(cases):,}", str(cases[0].case)] for fault, cases in by_fault.items()]
    heading = f"{len(trials):,} of those meet the condition of a fault that `workbench lint` knows:"
    return [heading, *table(["lint rule", ">cases", "first case"], rows)]

"""A campaign as plain text."""

from collections import Counter
from pathlib import Path

from workbench.extract.bundle import INPUT_FILE
from workbench.fuzz.campaign import Campaign
from workbench.fuzz.trial import RESULTS
from workbench.report import Verdict
from workbench.text import count, table, wrap

_CASES_SHOWN = 10


def render(campaign: Campaign, folder: Path, *, verbose: bool) -> list[str]:
    totals = campaign.totals
    found = totals[Verdict.UNEXPLAINED]
    cases = f"{count(totals.total(), 'case')} on {campaign.runtime}, seed {campaign.seed}"
    verdict = f"No known arithmetic explains {found:,} of" if found else "Nothing unexplained in"
    lines = [*wrap(f"{verdict} {cases}.", "FAIL  " if found else "PASS  "), ""]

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
    listed = [t for t in campaign.notable if verbose or t.result == Verdict.UNEXPLAINED]
    lines += [""] if listed else []
    for trial in listed if verbose else listed[:_CASES_SHOWN]:
        lines += wrap(f"{trial.case}: {trial.result}: {trial.detail}", "", "    ")
    if found:
        lines += ["", *wrap(f"Each is saved in {folder}, with its samples in {INPUT_FILE}.")]
    return lines

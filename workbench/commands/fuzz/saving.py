"""Saves an unexplained case, shrunk if the operator alone still shows it."""

from pathlib import Path

from workbench.commands.fuzz.trial import Trial
from workbench.reduce.bundle import bundle_files, save_case, write_bundle
from workbench.reduce.extraction import isolate
from workbench.reports.report import Verdict
from workbench.runtimes.base import Runtime
from workbench.support.files import whole_folder


def save_trial(trial: Trial, runtime: Runtime, folder: Path) -> None:
    found = isolate(trial.case.workload(), trial.operand, runtime) if trial.operand else None
    with whole_folder(folder, overwrite=True, listing=bundle_files) as draft:
        if found and not found.warning and found.evidence.row.verdict is Verdict.UNEXPLAINED:
            write_bundle(found.evidence, draft)
        else:  # It takes the whole graph, or several samples, to rule every rule out.
            save_case(trial.case.draw(), draft, f"On {runtime.name}: {trial.detail}")

"""`workbench suite`: runs a plan as tasks, and puts each target's report together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

from workbench.commands.suite.check import Check, Checked
from workbench.commands.suite.plan import Entry, Plan
from workbench.commands.suite.records import Records
from workbench.commands.suite.result import SuiteReport
from workbench.inputs.runtime_name import RuntimeName
from workbench.inputs.scenario import Progress
from workbench.parallel.local import LocalPool
from workbench.parallel.task import Outcome, Pool
from workbench.reports.report import ModelInfo, Report, Run, Unloaded
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import InputError, InternalError, RuntimeFailure


def run_suite(
    plan: Plan, pool: Pool, *, state: Path, resume: bool, progress: Progress
) -> SuiteReport:
    """Raises InputError for a runtime's bad name. Any other trouble is in the report."""
    records = Records(state)
    checks = dict(enumerate(check for entry in plan.entries for check in _checks(entry)))
    staying = {n: check for n, check in checks.items() if pool.is_remote and check.reads_files}
    going = {n: check for n, check in checks.items() if n not in staying}
    outcomes: dict[int, Outcome[Checked]] = {}
    with closing(LocalPool(None, pool.timeout)) as here:
        for where, share in ((pool, going), (here, staying)):
            for number, outcome in _outcomes(where, share, records if resume else None):
                outcomes[number] = _filed(outcome, checks[number], records)
                progress(len(outcomes), len(checks))
    by_target: defaultdict[str, list[tuple[Check, Outcome[Checked]]]] = defaultdict(list)
    for number, check in checks.items():
        by_target[check.entry.name].append((check, outcomes[number]))
    results = [_merged(parts) for parts in by_target.values()]
    reports = [result for result in results if isinstance(result, Report)]
    unloaded = [*plan.unmatched, *(result for result in results if isinstance(result, Unloaded))]
    checked = [each for _, each in sorted(outcomes.items()) if isinstance(each, Checked)]
    return SuiteReport(
        passed=not unloaded and all(report.passed for report in reports),
        reports=reports,
        unloaded=unloaded,
        reused=[
            name
            for name, parts in by_target.items()
            if all(isinstance(outcome, Checked) and outcome.is_reused for _, outcome in parts)
        ],
        warnings=[*plan.warnings, *records.warnings],
        evaluations=[each.evaluation for each in checked if each.evaluation],
        lints=list({each.report.model.name: each.lint for each in checked if each.lint}.values()),
    )


def _checks(entry: Entry) -> list[Check]:
    """The runtimes of one place share a task, and with it the reference kernels' work."""
    places: defaultdict[str | None, list[str]] = defaultdict(list)
    for name in entry.runtimes:
        places[_device(name)].append(name)
    if len(places) > 1 and any(RuntimeName.parse(name).engine == "dump" for name in entry.runtimes):
        raise InputError(
            f"{entry.name}: a suite cannot give a dump's samples to a device. Use `workbench diff`."
        )
    return [Check(entry, tuple(names)) for names in places.values()]


@cache
def _device(runtime: str) -> str | None:
    with open_runtime(runtime) as unstarted:
        return unstarted.device


def _outcomes(
    pool: Pool, checks: Mapping[int, Check], records: Records | None
) -> Iterator[tuple[int, Outcome[Checked]]]:
    """One for every check: if the pool itself fails, that is the outcome of those that are left."""

    def queue(device: str | None) -> Iterator[tuple[int, Check]]:
        for number, check in checks.items():
            if _device(check.runtimes[0]) == device:
                earlier = records.read(check.entry.name, check.runtimes) if records else None
                yield number, replace(check, earlier=earlier)

    devices = dict.fromkeys(_device(check.runtimes[0]) for check in checks.values())
    left = set(checks)
    try:
        for number, outcome in pool.run({device: queue(device) for device in devices}):
            left.remove(number)
            yield number, outcome
    except RuntimeFailure as failure:
        yield from ((number, failure) for number in left)


def _filed(outcome: Outcome[Checked], check: Check, records: Records) -> Outcome[Checked]:
    """Bring the records up to date at once, so that Ctrl-C loses nothing that is finished."""
    if isinstance(outcome, Checked) and outcome.record:
        records.keep(check.entry.name, check.runtimes, outcome.record)
        return replace(outcome, record=None)
    if isinstance(outcome, InternalError) or (
        isinstance(outcome, Checked) and not outcome.is_reused
    ):
        records.forget(check.entry.name, check.runtimes)  # A pass must not outlive a failure.
    return outcome


def _merged(parts: Sequence[tuple[Check, Outcome[Checked]]]) -> Report | Unloaded:
    entry = parts[0][0].entry
    reports: list[Report] = []
    runs: dict[str, Run] = {}
    for check, outcome in parts:
        if isinstance(outcome, InputError):
            return Unloaded(entry.name, str(outcome))
        if isinstance(outcome, Checked):
            reports.append(outcome.report)
            runs |= {run.runtime: run for run in outcome.report.runs}
        else:
            runs |= {
                name: Run(runtime=name, status="failed", message=str(outcome))
                for name in check.runtimes
            }
    return replace(
        reports[0] if reports else _blank(entry),
        passed=len(reports) == len(parts) and all(report.passed for report in reports),
        runs=[runs[name] for name in entry.runtimes if name in runs],
        warnings=list(dict.fromkeys(text for report in reports for text in report.warnings)),
        shortfalls=list(dict.fromkeys(text for report in reports for text in report.shortfalls)),
    )


def _blank(entry: Entry) -> Report:
    return Report(
        passed=False,
        require=entry.gate.require,
        samples=0,
        seed=None if entry.scenario.files else entry.scenario.seed,
        model=ModelInfo(entry.name, ""),
        arguments=[entry.target, *entry.scenario.as_arguments()],
        runs=[],
    )

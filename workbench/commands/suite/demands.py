"""What a suite asks of a target beyond right arithmetic: accuracy, devices and budgets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath

from workbench.accuracy.evaluation import Exam, Least, evaluation_of
from workbench.accuracy.labels.reading import LabelsLike, implied_labels
from workbench.accuracy.stand_ins import with_stand_ins
from workbench.inputs.scenario import FilePath, Scenario
from workbench.inputs.targets import Target, TargetLike, load_target
from workbench.inputs.workload import prepare
from workbench.linting.devices import parse_device
from workbench.linting.footprint.budget import Budget
from workbench.linting.report import DEVICE_RULES, Finding, LintReport, Severity
from workbench.linting.run import lint
from workbench.reports.evaluation import Evaluation
from workbench.reports.report import Report
from workbench.runtimes.base import Runtime
from workbench.runtimes.vela import compile_for
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True, kw_only=True)
class Demands:
    """The arguments of `evaluate` and of `lint`."""

    labels: LabelsLike | None = None
    classes: FilePath | None = None
    scores: str | None = None
    float_model: TargetLike | None = None
    min_top1: float | None = None
    min_agreement: float | None = None
    min_snr: float | None = None
    devices: Sequence[str] = ()
    max_arena: int | None = None
    max_flash: int | None = None

    def __post_init__(self) -> None:
        _ = self.least, Budget(self.max_arena, self.max_flash), [*map(parse_device, self.devices)]

    @property
    def least(self) -> Least:
        return Least(top1=self.min_top1, agreement=self.min_agreement, snr=self.min_snr)

    @property
    def evaluates(self) -> bool:
        return self.labels is not None or self.float_model is not None or self.least != Least()

    @property
    def lints(self) -> bool:
        return bool(self.devices or self.max_arena or self.max_flash)

    @property
    def files(self) -> list[str]:
        given = self.labels, self.classes, self.float_model
        return [fspath(each) for each in given if isinstance(each, str | PathLike)]

    def loaded(
        self, target: Target, scenario: Scenario, runtimes: Sequence[Runtime] = ()
    ) -> "LoadedDemands":
        """Accuracy is taken on all of the user's samples, however few the arithmetic needs."""
        if not self.evaluates:
            return LoadedDemands(self, target)
        every = replace(scenario, samples=None) if scenario.inputs else scenario
        workload = with_stand_ins(prepare(target, every, runtimes, every_operand=False))
        labels = self.labels
        if labels is None:
            labels = implied_labels(scenario, workload.samples, self.classes, self.min_top1)
        exam = Exam.of(workload, labels, self.classes, self.scores)
        exam.check(self.least, has_baseline=self.float_model is not None)
        floating = None if self.float_model is None else load_target(self.float_model)
        return LoadedDemands(self, target, exam, floating)


@dataclass(frozen=True)
class Judged:
    report: Report
    """It fails if a demand is not met, and its `shortfalls` say which."""
    evaluation: Evaluation | None = None
    lint: LintReport | None = None


@dataclass(frozen=True, eq=False)
class LoadedDemands:
    """With every file read, so that they can travel to a cluster."""

    demands: Demands
    target: Target
    exam: Exam | None = None
    float_model: Target | None = None

    def judge(self, report: Report, runtimes: Sequence[Runtime], timeout: float) -> Judged:
        """`report` is the target's on these runtimes. Raises `RuntimeFailure` if one fails now."""
        demands, shortfalls, warnings = self.demands, list[str](), list[str]()
        evaluation = linted = None
        failed = {run.runtime for run in report.failed_runs}
        if self.exam and (working := [each for each in runtimes if each.name not in failed]):
            evaluation = evaluation_of(
                self.exam, working, self.float_model, demands.least, timeout=timeout
            )
            for run in evaluation.failed_runs:
                raise RuntimeFailure(f"Accuracy could not be measured: {run.error}")
            shortfalls, warnings = [*evaluation.shortfalls], [*evaluation.warnings]
        if demands.lints:
            linted = lint(
                self.target,
                devices=demands.devices,
                max_arena=demands.max_arena,
                max_flash=demands.max_flash,
                vela=compile_for,
            )
            shortfalls += _errors(linted.findings)
            gaps = (each for each in linted.unchecked if each.rule in DEVICE_RULES)
            warnings += (f"The lint rule {each.rule} is unchecked: {each.reason}" for each in gaps)
        report = replace(
            report,
            passed=report.passed and not shortfalls,
            shortfalls=shortfalls,
            warnings=list(dict.fromkeys([*report.warnings, *warnings])),
        )
        return Judged(report, evaluation, linted)


def _errors(findings: Sequence[Finding]) -> Iterator[str]:
    """The first of each rule on each device."""
    errors = [finding for finding in findings if finding.severity is Severity.ERROR]
    for key in dict.fromkeys((error.rule, error.device) for error in errors):
        first, *more = (error for error in errors if (error.rule, error.device) == key)
        subject = f'"{first.operand}"' if first.operand else "The model"
        subject = f"{first.op_index} {first.op} {subject}" if first.op else subject
        others = f", with {len(more):,} more" * bool(more)
        yield f"{subject} {first.message} ({first.rule}{others})."

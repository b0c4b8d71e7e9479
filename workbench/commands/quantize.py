"""`workbench quantize`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from workbench.accuracy.evaluation import Exam
from workbench.accuracy.labels.reading import LabelsLike
from workbench.inputs.scenario import DEFAULT_TIMEOUT, FilePath, Scenario
from workbench.inputs.targets import Target, TargetLike, load_target
from workbench.quantizing.built import Built
from workbench.quantizing.conversion import converted, needs_converting
from workbench.quantizing.driving import QUANTIZER
from workbench.quantizing.examining import Examiner
from workbench.quantizing.progress import Stage, quietly
from workbench.quantizing.quantizer import Quantizer
from workbench.quantizing.schemes import FLOAT, scheme_named
from workbench.quantizing.search import Budget, Search
from workbench.quantizing.tally import shortfalls
from workbench.reports.quantization import Fidelity, OperatorScheme, Quantization, Trial
from workbench.runtimes.environments.pythons import environment_python
from workbench.support.errors import InputError
from workbench.support.text import count

_HOLD_OUT = 0.5


@dataclass(frozen=True)
class Quantized:
    report: Quantization
    target: Target
    """The quantized model, for any function that takes a TARGET."""
    source: Target
    """The float model, converted if it came from TensorFlow."""

    @property
    def content(self) -> bytes:
        """The .tflite file."""
        return self.target.content


def quantize(
    target: TargetLike,
    scheme: str = "int8",
    scenario: Scenario | None = None,
    *,
    samples_for: TargetLike | None = None,
    overrides: Sequence[str] = (),
    ranges: Sequence[str] = (),
    method: str | None = None,
    devices: Sequence[str] = (),
    pin: bool = False,
    max_size: int | None = None,
    max_drop: float | None = None,
    hold_out: float | None = None,
    labels: LabelsLike | None = None,
    classes: FilePath | None = None,
    scores: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Stage = quietly,
) -> Quantized:
    """Quantize a float TARGET, Keras file or SavedModel, calibrating on the scenario's samples.

    `samples_for` is a quantized build whose input names and stored integers the samples have.
    Each override is WHAT=SCHEME, and each range OPERAND=LOW..HIGH. With `max_size` (bytes) or
    `max_drop` (points) it searches for a mix of schemes, and `method` is "best" unless it is given
    as "minmax". With those or with `labels`, half of the samples are held out to judge on.
    A result that fails `lint`, the `devices`, `pin`'s proof or the budget has `report.problems`.
    """
    scenario, budget = scenario or Scenario(), Budget(max_size, max_drop)
    overrides, ranges, devices = (
        [x] if isinstance(x, str) else list(x) for x in (overrides, ranges, devices)
    )
    hold_out = _share_held_out(
        hold_out, is_needed=bool(budget or scores or classes) or labels is not None
    )
    source = _float_model(
        target, scenario, timeout, scheme_named(scheme) is FLOAT and not overrides
    )
    with Quantizer(
        source,
        scenario,
        samples_for=None if samples_for is None else load_target(samples_for),
        devices=devices,
        pin=pin,
        hold_out=hold_out,
        timeout=timeout,
        stage=progress,
    ) as maker:
        plan = maker.plan(scheme, overrides, ranges, method or ("best" if budget else "minmax"))
        examiner = _examiner(maker, budget, labels, classes, scores) if hold_out else None
        trials: list[Trial] = []
        if examiner and budget:
            built, score, trials = Search(maker, examiner, plan, overrides, budget).run()
            overrides = next(trial.overrides for trial in trials if trial.is_chosen)
        elif examiner:
            built, score = examiner.score(maker.build(plan))
        else:
            built = maker.build(plan)
        report = _report(maker, built, overrides, ranges, is_found=bool(trials))
        if examiner:
            report = _judged(report, examiner, examiner.fidelity(score), budget, trials)
    return Quantized(report, built.target, source)


def _share_held_out(share: float | None, *, is_needed: bool) -> float:
    if share is not None and not (0 < share < 1 or (share == 0 and not is_needed)):
        raise InputError(f"The share to hold out must lie between 0 and 1, not at {share:g}.")
    return _HOLD_OUT * is_needed if share is None else share


def _float_model(
    target: TargetLike, scenario: Scenario, timeout: float, only_converts: bool
) -> Target:
    if isinstance(target, Target | bytes) or not needs_converting(str(target)):
        return load_target(target, fillers=scenario.fillers)
    if not only_converts:  # The conversion is slow, and should not be in vain.
        environment_python(QUANTIZER.environment)
    return converted(str(target), scenario, timeout)


def _examiner(
    maker: Quantizer,
    budget: Budget,
    labels: LabelsLike | None,
    classes: FilePath | None,
    scores: str | None,
) -> Examiner:
    exam = Exam.of(maker.calibration.everything, labels, classes, scores)
    if budget.max_drop is not None and not exam.classifier:
        raise InputError(
            f"{maker.source.spelling}: it has no classes, so there is no top-1 to drop. "
            "Name an output of scores with --scores, or give --max-size."
        )
    examiner = Examiner(exam, maker.calibration, maker.runtime)
    if budget.max_drop is not None and (doubt := _by_chance(examiner)):
        raise InputError(f"{maker.source.spelling}: {doubt}")
    return examiner


def _by_chance(examiner: Examiner) -> str | None:
    top1, classifier = examiner.float_score.top1, examiner.exam.classifier
    if not (top1 and classifier and top1.interval[0] <= 1 / classifier.classes):
        return None
    return (
        f"The float model gets {top1.hits:,} of {top1.total:,} held-out labels right, which chance "
        "could do, so a drop means nothing. Check the labels' order and the samples' scaling."
    )


def _report(
    maker: Quantizer,
    built: Built,
    overrides: list[str],
    ranges: list[str],
    *,
    is_found: bool = False,
) -> Quantization:
    source, calibration, plan = maker.source, maker.calibration, built.plan
    # A search asked for the narrowest scheme everywhere, and the user did not.
    asked = [each for each in built.operators if not is_found or each.got is FLOAT]
    warnings = [
        *source.warnings,
        *calibration.warnings,
        *shortfalls(source.model, asked),
        *built.cautions,
    ]
    if plan.scheme is not FLOAT and all(each.got is FLOAT for each in built.operators):
        warnings.append(f"Nothing was quantized: no operator here takes {plan.scheme.name}.")
    return Quantization(
        passed=not built.problems,
        problems=built.problems,
        refused=built.is_refused,
        model=source.name,
        sha256=built.target.sha256,
        size=len(built.target.content),
        float_size=len(source.content),
        scheme=plan.scheme.name,
        overrides=overrides,
        ranges=ranges,
        method=plan.method,
        hold_out=calibration.hold_out,
        devices=[device.name for device in maker.devices],
        pinned=maker.pins,
        operators=[
            OperatorScheme(x.subgraph, x.op_index, x.op, x.asked.name, x.got.name)
            for x in built.operators
        ],
        samples=calibration.samples,
        notes=[*source.notes, *calibration.notes, *built.notes],
        warnings=warnings,
    )


def _judged(
    report: Quantization,
    examiner: Examiner,
    fidelity: Fidelity,
    budget: Budget,
    trials: list[Trial],
) -> Quantization:
    exam, problems = examiner.exam, list(report.problems)
    held_out, doubts = exam.workload.samples.count, list(exam.doubts(examiner.float_score))
    doubts += filter(None, [_by_chance(examiner)])
    if not budget.fits(report.size):
        problems.append(
            f"No mix fits in {budget.max_size:,} bytes. The smallest takes {report.size:,}."
        )
    elif not budget.allows(fidelity):
        problems.append(
            f"No mix{' that fits' * bool(budget.max_size)} drops by at most {budget.max_drop:g} "
            f"points. The best drops by {fidelity.drop:.2f}."
        )
    elif budget.max_drop and (fidelity.drop_margin or 0) > budget.max_drop:
        doubts.append(
            f"{count(held_out, 'sample')} tell the drop only to within {fidelity.drop_margin:.1f} "
            "points, and the search chose by them. Give more, or check the result on others."
        )
    return replace(
        report,
        passed=not problems,
        problems=problems,
        held_out=held_out,
        fidelity=fidelity,
        max_size=budget.max_size,
        max_drop=budget.max_drop,
        trials=trials,
        notes=[*report.notes, *exam.notes],
        warnings=[*report.warnings, *doubts],
    )

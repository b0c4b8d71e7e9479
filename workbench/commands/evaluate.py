"""`workbench evaluate`."""

from collections.abc import Sequence
from contextlib import ExitStack

from workbench.accuracy.evaluation import Exam, Least, evaluation_of
from workbench.accuracy.labels.reading import LabelsLike, class_folders, implied_labels
from workbench.accuracy.stand_ins import with_stand_ins
from workbench.inputs.scenario import DEFAULT_TIMEOUT, LITERT_PATHS, FilePath, Progress, Scenario
from workbench.inputs.targets import TargetLike, load_target
from workbench.inputs.workload import prepare
from workbench.reports.evaluation import Evaluation
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import InputError


def evaluate(
    target: TargetLike,
    runtimes: str | Sequence[str] = LITERT_PATHS,
    scenario: Scenario | None = None,
    *,
    labels: LabelsLike | None = None,
    classes: FilePath | None = None,
    scores: str | None = None,
    float_model: TargetLike | None = None,
    min_top1: float | None = None,
    min_agreement: float | None = None,
    min_snr: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Evaluation:
    """Measure accuracy on each runtime, against labels, against a float model, or both.

    `classes` is a file of class names, and `scores` the output that holds their scores. The
    least top-1 and agreement are in percent, and the least signal to noise in dB.
    Raises `InputError` for a bad file or argument. A runtime's failure is part of the result,
    but if `runtimes` is left as it is, a path that refuses the model is left out with a warning.
    """
    scenario = scenario or Scenario()
    least = Least(top1=min_top1, agreement=min_agreement, snr=min_snr)
    names = [runtimes] if isinstance(runtimes, str) else list(dict.fromkeys(runtimes))
    if not names:
        raise InputError("Name at least one runtime.")
    with ExitStack() as stack:
        opened = [stack.enter_context(open_runtime(name, timeout=timeout)) for name in names]
        workload = with_stand_ins(prepare(target, scenario, opened, every_operand=False))
        floating = None if float_model is None else load_target(float_model)
        if labels is None and floating:
            labels = implied_labels(scenario, workload.samples, classes, min_top1)
        elif labels is None:
            labels = class_folders(scenario, workload.samples)
        if labels is None and not floating:
            raise InputError(
                "There is nothing to measure against. Give --labels FILE, an --input folder with "
                "a folder for each class, or --float FLOAT_MODEL."
            )
        exam = Exam.of(workload, labels, classes, scores)
        return evaluation_of(
            exam,
            opened,
            floating,
            least,
            are_default=runtimes is LITERT_PATHS,
            timeout=timeout,
            progress=progress,
        )

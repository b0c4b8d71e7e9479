"""`workbench diff`."""

from collections.abc import Sequence
from contextlib import ExitStack

from workbench.inputs.blocks import Grouping
from workbench.inputs.scenario import DEFAULT_TIMEOUT, LITERT_PATHS, Progress, Scenario
from workbench.inputs.targets import TargetLike, load_target
from workbench.inputs.workload import prepare
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.reports.report import Report
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import InputError


def diff(
    target: TargetLike,
    runtimes: str | Sequence[str] = LITERT_PATHS,
    scenario: Scenario | None = None,
    gate: Gate | None = None,
    *,
    against: str | None = None,
    float_model: TargetLike | None = None,
    devices: Sequence[str] = (),
    try_advice: bool = True,
    blocks: Grouping = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> Report:
    """Judge every operand of `target` on each runtime, and name the arithmetic that it used.

    With `float_model`, the report also says what quantization cost and where, and what would
    help on these `devices`. That advice is tried first, unless `try_advice` is false.
    Raises `InputError` for a bad file or argument. A runtime's failure is part of the report,
    but if `runtimes` is left as it is, a path that refuses the model is left out with a warning.
    """
    names = [runtimes] if isinstance(runtimes, str) else list(dict.fromkeys(runtimes))
    if not names:
        raise InputError("Name at least one runtime.")
    if devices and float_model is None:
        raise InputError(
            "--for narrows the advice of --float. To check a device, use `workbench lint --for`."
        )
    with ExitStack() as stack:
        opened = [
            stack.enter_context(open_runtime(name, timeout=timeout))
            for name in (*names, *([against] if against else []))
        ]
        workload = prepare(target, scenario or Scenario(), opened).grouped(blocks)
        if float_model is not None:
            from workbench.accuracy.model_pair import pair_models
            from workbench.quantizing.advice.advising import with_accuracy

            models = pair_models(workload, load_target(float_model))
        baseline = opened.pop() if against else None
        are_default = runtimes is LITERT_PATHS
        report = compare(
            workload, opened, gate, against=baseline, progress=progress, are_default=are_default
        )
    if float_model is None:
        return report
    return with_accuracy(
        report,
        models,
        scenario or Scenario(),
        devices=devices,
        try_advice=try_advice,
        timeout=timeout,
        progress=progress,
    )

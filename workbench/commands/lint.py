"""`workbench lint`, with the one tool that it may have to run."""

from collections.abc import Iterable

from workbench.inputs.targets import TargetLike
from workbench.linting import run
from workbench.linting.report import LintReport
from workbench.runtimes.vela import compile_for


def lint(
    target: TargetLike,
    *,
    nnapi: int | None = None,
    disable: Iterable[str] = (),
    devices: Iterable[str] = (),
    max_arena: int | None = None,
    max_flash: int | None = None,
) -> LintReport:
    """Find the faults that are visible without running the model.

    `devices` are as `--for` takes them, such as "micro" and "tflite:2.9". `max_arena` and
    `max_flash` are budgets in bytes. `nnapi` is an Android API level (27 and up) or an NNAPI
    feature level (1 to 8) to check the operators against. `disable` names the rules to leave out.
    """
    return run.lint(
        target,
        nnapi=nnapi,
        disable=disable,
        devices=devices,
        max_arena=max_arena,
        max_flash=max_flash,
        vela=compile_for,
    )

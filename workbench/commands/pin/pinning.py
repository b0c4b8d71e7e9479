"""`workbench pin`."""

import shlex
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from flatbuf.edit import with_input_shapes
from flatbuf.errors import did_you_mean
from flatbuf.model import Model
from flatbuf.tflite.options import builtin_codes
from flatbuf.tflite.writer import write_model
from workbench.commands.pin.cost import measure_cost
from workbench.commands.pin.report import PinReport, PinResult
from workbench.inputs.runtime_name import RuntimeName
from workbench.inputs.scenario import DEFAULT_TIMEOUT, Progress, Scenario
from workbench.inputs.targets import Target, TargetLike
from workbench.inputs.workload import Workload, prepare
from workbench.linting.run import pinning_faults
from workbench.pinning.pin import NotQuantized, Pinned, pin_model
from workbench.reports.report import ModelInfo
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import InputError

DEFAULT_RUNTIMES = ("litert", "litert-builtin")


def pin(
    target: TargetLike,
    scenario: Scenario | None = None,
    *,
    margin: bool = True,
    keep: Collection[str] = (),
    runtimes: str | Sequence[str] = DEFAULT_RUNTIMES,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> PinResult:
    """Rewrite a quantized model so that every runtime gives the same bits, and prove it.

    The pinned file depends on neither the samples nor the runtimes: they only show the cost.
    Without `margin`, layers keep all eight bits of their weights where they can. `keep` names
    operator types that must not be replaced by others, such as "SOFTMAX".
    Raises `InputError` for a bad file or argument, and for a float or dynamic-range model, and
    `RuntimeFailure` if a runtime is missing.
    """
    scenario, kept = scenario or Scenario(), _operator_types(keep)
    names = [runtimes] if isinstance(runtimes, str) else list(dict.fromkeys(runtimes))
    if dumps := [name for name in names if RuntimeName.parse(name).engine == "dump"]:
        raise InputError(f"{dumps[0]} holds recorded tensors, and cannot run the pinned model.")
    with ExitStack() as stack:
        pairs = [
            (
                stack.enter_context(open_runtime(name, timeout=timeout)),
                stack.enter_context(open_runtime(name, timeout=timeout)),
            )
            for name in names
        ]
        original = prepare(target, scenario, every_operand=False)
        source = original.target
        pinned, result = _pinned(source, margin, kept)
        both = original, _on_same_samples(original, result)
        measure = partial(measure_cost, *both, progress=progress, generated=not scenario.inputs)
        cost = measure(pairs)
    if names and not (cost.runtimes or cost.failures):
        # LiteRT refuses some models for microcontrollers, which our own kernels run.
        ours = measure([(open_runtime("ref"), open_runtime("ref"))])
        cost = replace(ours, unchecked=cost.unchecked + ours.unchecked)
    cost.unchecked.extend(
        f'the cost of the signature "{signature.key}": choose it with --signature'
        for signature in source.model.signatures
        if signature.graph != original.job.graph_index
    )
    differ = any(output.after and output.after.elements for output in cost.outputs)
    report = PinReport(
        passed=pinned.proof.proved and not differ and not cost.failures,
        model=ModelInfo(source.name, source.sha256),
        pinned=ModelInfo(result.name, result.sha256),
        margin=margin,
        operators=list(pinned.proof.operators),
        changes=list(pinned.changes),
        added_operators=sorted(_labels(pinned.model) - _labels(source.model)),
        notes=[*pinned.notes, *source.notes, *original.samples.notes],
        warnings=list(source.warnings),
        size_before=len(source.content),
        size_after=len(result.content),
        cost=cost,
    )
    return PinResult(result.content, report)


def _pinned(source: Target, margin: bool, keep: Collection[str]) -> tuple[Pinned, Target]:
    try:
        pinned = pin_model(source.model, pinning_faults, margin=margin, keep=keep)
        content = source.content if pinned.model is source.model else write_model(pinned.model)
    except NotQuantized as error:
        words = ["workbench", "quantize", "FLOAT_MODEL" if error.has_weights else source.spelling]
        command = shlex.join([*words, "--pin", "--input", "SAMPLES", "-o", "pinned.tflite"])
        raise InputError(f"{source.spelling}: {error}\nTo make one:\n  {command}") from None
    except InputError as error:
        raise InputError(f"{source.spelling}: {error}") from None
    return pinned, Target(source.name, source.spelling, pinned.model, content)


def _on_same_samples(original: Workload, pinned: Target) -> Workload:
    job, model = original.job, pinned.model
    if job.resized:
        shapes = {index: job.graph.tensors[index].shape for index in job.graph.inputs}
        model = with_input_shapes(model, job.graph_index, shapes)
    return replace(original, target=pinned, job=replace(job, model=model, content=pinned.content))


def _operator_types(names: Collection[str]) -> set[str]:
    codes = {name.upper() for name in ([names] if isinstance(names, str) else names)}
    for code in sorted(codes - set(builtin_codes())):
        hint = did_you_mean(code, builtin_codes()) or "Name one such as SOFTMAX."
        raise InputError(f'There is no operator type "{code}" to keep. {hint}')
    return codes


def _labels(model: Model) -> set[str]:
    return {op.label for graph in model.graphs for op in graph.ops}

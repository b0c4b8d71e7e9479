"""Changes a plan as far as its devices need, and pins the result."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from workbench.inputs.targets import Target
from workbench.linting.run import pinning_faults
from workbench.pinning.pin import pin_model
from workbench.pinning.wording import place
from workbench.quantizing.built import Built
from workbench.quantizing.plan import Plan
from workbench.quantizing.rules import PER_TENSOR
from workbench.quantizing.schemes import INT4, INT8
from workbench.quantizing.tally import Treatment
from workbench.support.errors import InputError
from workbench.support.text import count

_WIDENED = "Pinned weights take 8 bits, so int8 took the place of int4."


def suited(plan: Plan, draft: Callable[[Plan], Built]) -> Built:
    """A layer that a device cannot run gets one scale if that helps, or else wider weights."""
    first = built = draft(plan)
    while blocked := _blocked(built):
        plan = built.plan
        forms = {(each.op, each.got.weights) for each in blocked if each.op in PER_TENSOR}
        trials = (
            draft(replace(plan, per_tensor=plan.per_tensor | {form}))
            for form in sorted(forms - plan.per_tensor, key=str)
        )
        if better := next((x for x in trials if len(_blocked(x)) < len(blocked)), None):
            built = better
        elif wider := {each.place: each.got.fallback for each in blocked if each.got.fallback}:
            built = draft(replace(plan, overrides={**plan.overrides, **wider}))
        else:
            break
    if built.is_refused:
        return built
    return replace(built, notes=[*built.notes, *_changes(first, built)])


def pinnable(plan: Plan) -> Plan:
    """Pinned weights take 8 bits, so they may as well be rounded to 8."""
    if not plan.needs_calibration:
        raise InputError(
            f"{plan.scheme.name} computes in float, whose last bits no scale can fix. "
            "--pin needs int8 or int16x8."
        )
    overrides = {at: INT8 if scheme is INT4 else scheme for at, scheme in plan.overrides.items()}
    return replace(plan, scheme=INT8 if plan.scheme is INT4 else plan.scheme, overrides=overrides)


def pinned(built: Built, asked: Plan) -> Built:
    result = pin_model(built.target.model, pinning_faults)
    was_narrow = INT4 in (asked.scheme, *asked.overrides.values())
    changes = [
        f"Pinning changed {place(change)}: {change.description}." for change in result.changes
    ]
    return replace(
        built,
        target=Target.of(result.model, built.target.name),
        notes=[*built.notes, *result.notes, *changes],
        warnings=[*built.warnings, *[_WIDENED] * was_narrow],
        failures=[f"{place(x)} could not be pinned: {x.reason}." for x in result.proof.unproved],
    )


def _blocked(built: Built) -> list[Treatment]:
    """An obstacle to the unpacking of weights counts against the layers that read them."""
    places = set()
    for found in (found for found in built.obstacles if found.op_index is not None):
        graph = built.target.model.graphs[found.subgraph]
        unpacked = graph.folded.intersection(graph.ops[found.op_index or 0].outputs)
        readers = (at for at, op in enumerate(graph.ops) if unpacked.intersection(op.inputs))
        places |= {(found.subgraph, at) for at in (found.op_index, *readers)}
    # Micro could run int4 layers beside an Ethos-U, but then the NPU would have nothing to do.
    has_npu = any(device.kind == "ethos-u" for device in built.devices)
    return [
        each
        for each in built.operators
        if (each.subgraph, each.result_index) in places or (has_npu and each.got.weights == 4)
    ]


def _changes(before: Built, after: Built) -> Iterator[str]:
    devices = " and ".join(device.name for device in after.devices)
    earlier = {each.place: each.got for each in before.operators}
    changes: Counter[tuple[str, str]] = Counter()
    for each in after.operators:
        if each.got is not earlier[each.place]:
            changes[each.op, f"{each.got.name} in place of {earlier[each.place].name}"] += 1
        if (each.op, each.got.weights) in after.plan.per_tensor:
            changes[each.op, "one scale for all channels"] += 1
    for (op, change), number in changes.items():
        yield f"For {devices}, {count(number, f'{op} operator')} got {change}."

"""Applies a device's tables to a model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from flatbuf.model import Model
from workbench.inputs.runtime_name import RuntimeName
from workbench.linting.applying import apply_rules, fault_findings, sites
from workbench.linting.devices import micro, tflite
from workbench.linting.devices.names import NEWEST, OLDEST, Device, release_in
from workbench.linting.devices.obstacle import Obstacle, Outcome
from workbench.linting.layers import specialized
from workbench.linting.nnapi import eligibility
from workbench.linting.registry import rules
from workbench.linting.report import SUPPORT, Figure, Finding, Severity
from workbench.linting.sites import File, Node, Site, nodes

MICRO = Device("micro", "micro")

# The rules for any device that stop a model whatever its inputs are.
_BROKEN = {
    "missing-input": Outcome.REFUSED,
    "invalid-operands": Outcome.REFUSED,
    "operator-order": Outcome.WRONG,
}
_ON_MICRO = _BROKEN | dict.fromkeys(("missing-data", "data-size"), Outcome.WRONG)
_ON_LITERT = (
    _BROKEN
    | dict.fromkeys(
        ("missing-data", "data-size", "scale-count", "scale-dimension"), Outcome.REFUSED
    )
    | dict.fromkeys(("int2-convolution", "widening-output", "int4-misread"), Outcome.WRONG)
)

_VERBS = {
    Outcome.REFUSED: "is refused by {}",
    Outcome.WRONG: "gets wrong values on {}",
    Outcome.RISKY: "is wrong for some inputs on {}",
}


def obstacles(model: Model, device: Device) -> list[Finding]:
    """All that keeps the model from running rightly there. The warnings need not stop it.

    For an Ethos-U these are the obstacles for the operators that no NPU can take.
    """
    if device.kind == "nnapi":
        return list(eligibility.findings(eligibility.assess(model, device.level), device.name))
    operators = [n for n in nodes(model) if device.kind != "ethos-u" or _needs_a_cpu(n)]
    return [*of_whole(model, device), *at_sites(operators, device)]


def refusals(model: Model, device: Device) -> list[Finding]:
    """The obstacles for which the runtime does not run the model at all."""
    return [f for f in obstacles(model, device) if f.figures.get("outcome") == Outcome.REFUSED]


def faults_on(
    model: Model, subgraph: int, op_index: int, runtime: str, version: str
) -> list[Finding]:
    """The known ways in which a RUNTIME of this version computes the operator wrongly.

    Of a runtime that has no tables, such as a dump, every fault whose condition the operator meets.
    """
    node, name = Node(model, subgraph, op_index), RuntimeName.parse(runtime)
    found = fault_findings(specialized(node))
    devices = [MICRO, Device("old releases of TFLite", "tflite", OLDEST)]
    if "micro" in (name.engine, name.argument):
        found, devices = [f for f in found if f.rule not in micro.LITERT_ONLY], [MICRO]
    elif name.engine.startswith(("tflite-runtime", "tensorflow")) and (v := release_in(version)):
        devices = [Device(f"tflite:{v}", "tflite", min(v, NEWEST))]
    elif name.engine.startswith(("litert", "ref")):
        devices = []
    on_devices = (f for device in devices for f in at_sites([File(model), node], device))
    # A runtime that ran the operator did not refuse it, so an absent kernel may have misread it.
    is_known = len(devices) == 1
    return [*(f for f in on_devices if is_known or f.figures["outcome"] != "refused"), *found]


def of_whole(model: Model, device: Device) -> Iterator[Finding]:
    """What does not depend on where each operator runs."""
    yield from at_sites([File(model)], device)
    outcomes = _ON_MICRO if device.runs_micro else _ON_LITERT
    for found in apply_rules([rules()[name] for name in outcomes], sites(model)):
        if isinstance(found, Finding) and found.severity is Severity.ERROR:
            outcome = outcomes[found.rule]
            yield replace(
                found,
                rule=SUPPORT,
                message=f"{_verb(outcome, device)}: it {found.message}",
                figures={"outcome": outcome, "rule": found.rule},
                device=device.name,
            )


def at_sites(chosen: Iterable[Site], device: Device) -> Iterator[Finding]:
    for site in chosen:
        for obstacle in _obstacles_at(site, device):
            figures: dict[str, Figure] = {"outcome": obstacle.outcome}
            if obstacle.since:
                figures["since"] = str(obstacle.since)
            yield Finding(
                **site.where(),
                rule=SUPPORT,
                severity=Severity.WARNING if obstacle.outcome is Outcome.RISKY else Severity.ERROR,
                message=f"{_verb(obstacle.outcome, device)}: {obstacle.cause}",
                remedy=obstacle.remedy,
                figures=figures,
                device=device.name,
            )


def _verb(outcome: Outcome, device: Device) -> str:
    return _VERBS[outcome].format("TFLite Micro" if device.runs_micro else device.name)


def _obstacles_at(site: Site, device: Device) -> Iterator[Obstacle]:
    is_compiled = device.kind == "compiled-model"
    if isinstance(site, Node):
        if device.runs_micro:
            return micro.of_operator(site)
        return (
            tflite.of_compiled_operator(site)
            if is_compiled
            else tflite.of_operator(site, device.release)
        )
    assert isinstance(site, File)
    if device.runs_micro:
        return micro.of_file(site)
    return tflite.of_compiled_file(site) if is_compiled else tflite.of_file(site, device.release)


def _needs_a_cpu(node: Node) -> bool:
    types = {value.dtype for value in (*node.inputs, *node.outputs)}
    return any(dtype.is_float or dtype.bits < 8 for dtype in types)

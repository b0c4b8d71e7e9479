"""All that lint says of a model on one device."""

from dataclasses import dataclass, replace

from flatbuf.model import Model
from flatbuf.versions import Release
from workbench.linting.devices import ethos
from workbench.linting.devices.micro import resolver_lines
from workbench.linting.devices.names import NEWEST, OLDEST, Device
from workbench.linting.devices.support import at_sites, obstacles, of_whole
from workbench.linting.devices.tflite_faults import REGRESSIONS
from workbench.linting.footprint.budget import Budget
from workbench.linting.footprint.estimate import footprint
from workbench.linting.nnapi import eligibility
from workbench.linting.report import SUPPORT, DeviceReport, Finding, Footprint, Severity, Unchecked
from workbench.linting.sites import File, nodes


@dataclass(frozen=True)
class Assessment:
    report: DeviceReport
    results: list[Finding | Unchecked]


def assess(
    model: Model, device: Device, size: Footprint, budget: Budget, vela: ethos.Vela | None
) -> Assessment:
    report = DeviceReport(name=device.name)
    if device.kind == "nnapi":
        android = eligibility.assess(model, device.level)
        return Assessment(
            replace(report, nnapi=android), [*eligibility.findings(android, device.name)]
        )
    if device.kind == "ethos-u":
        return _on_ethos(model, device, size, budget, vela)
    found: list[Finding | Unchecked] = [*obstacles(model, device)]
    if device.kind == "micro":
        found += budget.findings(size, device.name)
        report = replace(report, resolver=resolver_lines(model))
    elif device.kind == "tflite" and (right := right_releases(model)):
        later = (Release(2, minor) for minor in range(right[0].minor, NEWEST.minor + 1))
        faulty = [str(release) for release in later if release not in right]
        report = replace(report, oldest_runtime=str(right[0]), faulty_runtimes=faulty)
    return Assessment(report, found)


def right_releases(model: Model) -> list[Release]:
    """Those in which the model meets no obstacle, oldest first."""
    if any(of_whole(model, Device("tflite", "tflite"))):
        return []
    everywhere = [File(model), *nodes(model)]
    right = [Release(2, minor) for minor in range(OLDEST.minor, NEWEST.minor + 1)]
    for first in REGRESSIONS:
        for finding in at_sites(everywhere, Device("tflite", "tflite", first)):
            if finding.severity is Severity.ERROR:
                mended = Release.parse(str(finding.figures.get("since", "99.0")))
                right = [release for release in right if not first <= release < mended]
    return right


def _on_ethos(
    model: Model, device: Device, size: Footprint, budget: Budget, vela: ethos.Vela | None
) -> Assessment:
    report = DeviceReport(name=device.name)
    if ethos.is_compiled(model):
        found = [*ethos.on_the_cpu(model, device), *budget.findings(size, device.name)]
        unknown = _unchecked(f"it is compiled already, perhaps for another NPU than {device.name}")
        return Assessment(replace(report, resolver=resolver_lines(model)), [*found, unknown])
    if vela is None:
        unknown = _unchecked(f"Vela was not run, so placement and fit on {device.name} are unknown")
        return Assessment(report, [*obstacles(model, device), unknown])
    try:
        output = vela(ethos.for_vela(model), device.name)
    except ethos.VelaRefusal as refusal:
        return Assessment(report, [ethos.refused(refusal, device), *obstacles(model, device)])
    size = footprint(output.model, output.size)
    report = replace(
        report, resolver=resolver_lines(output.model), npu=ethos.estimate(model, output, size)
    )
    found = [*of_whole(model, device), *ethos.placed(model, output, device)]
    return Assessment(report, [*found, *budget.findings(size, device.name)])


def _unchecked(reason: str) -> Unchecked:
    return Unchecked(subgraph=0, operand=None, rule=SUPPORT, reason=reason)

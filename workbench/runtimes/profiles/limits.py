"""The models on which a profile declines to predict, since its runtime gives no usable result."""

from workbench.inputs.job import Job
from workbench.inputs.runtime_name import RuntimeName
from workbench.linting.devices import Device, obstacles
from workbench.linting.devices.names import NEWEST, OLDEST, release_in
from workbench.linting.devices.support import MICRO
from workbench.linting.report import Finding, Severity
from workbench.runtimes.profiles.profile import Profile
from workbench.support.text import printable

_LISTED = 3


def beyond(profile: Profile, job: Job) -> list[str]:
    """Why the probed runtime refuses the job, or gets it wrong whatever the inputs are."""
    if not (device := _device(profile)):
        return []
    if device is MICRO and (job.graph_index or job.resized):
        return ["TFLite Micro runs only the first subgraph, and cannot resize inputs"]
    found = [each for each in obstacles(job.model, device) if each.severity is Severity.ERROR]
    lines = [_sentence(each) for each in found[:_LISTED]]
    return lines + [f"`workbench lint --for {device.name}` lists the rest"] * (len(found) > _LISTED)


def _device(profile: Profile) -> Device | None:
    engine, release = RuntimeName.parse(profile.runtime).engine, release_in(profile.version)
    if engine == "micro":
        return MICRO
    if engine.startswith(("tflite-runtime", "tensorflow")) and release and release >= OLDEST:
        return Device(f"tflite:{min(release, NEWEST)}", "tflite", min(release, NEWEST))
    return None


def _sentence(finding: Finding) -> str:
    subject = "the model" if finding.op is None else f"operator {finding.op_index} {finding.op}"
    return printable(f"{subject} {finding.message}")

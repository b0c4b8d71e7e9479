"""The samples that advised commands calibrate on: the ones that `diff` was given."""

from dataclasses import dataclass, replace

from workbench.accuracy.model_pair import ModelPair
from workbench.accuracy.stand_ins import suits_normal_samples
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target

_MOST = 128
"""More would make each trial slower, and the ranges hardly better."""
_IN_MEMORY = "The samples are arrays: save them, and add the file to each command with --input."


@dataclass(frozen=True)
class CalibrationSet:
    scenario: Scenario
    samples_for: Target | None = None
    """The quantized model, where the float one would misread the samples."""

    @property
    def arguments(self) -> list[str]:
        reader = [f"--samples-for={self.samples_for.spelling}"] if self.samples_for else []
        return [*self.scenario.as_arguments(), *reader]

    @property
    def note(self) -> str | None:
        return _IN_MEMORY if self.scenario.inputs and not self.scenario.files else None


def calibration_set(models: ModelPair, scenario: Scenario) -> CalibrationSet | None:
    """None for a dump's own samples, and for random ones unless the model was calibrated so."""
    samples, paired = models.workload.samples, models.pairing.tensors
    ours, theirs = models.quantized.graph, models.floating.graph
    if samples.count > _MOST:
        scenario = replace(scenario, samples=_MOST)
    if samples.seed is not None:
        first = (ours.tensors[i] for i, partner in paired.items() if partner in theirs.inputs)
        is_alike = all(suits_normal_samples(tensor) for tensor in first if tensor.is_quantized)
        return CalibrationSet(scenario) if is_alike else None
    if not scenario.inputs:
        return None
    real = samples.unrounded(0, 1)
    is_stored = any(ours.tensors[i].is_quantized and i not in real for i in ours.inputs)
    is_renamed = any(ours.keys[i] != theirs.keys[paired[i]] for i in ours.inputs)
    return CalibrationSet(scenario, models.workload.target if is_stored or is_renamed else None)

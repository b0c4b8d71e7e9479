"""The samples that advised commands calibrate on: the ones that `diff` was given."""

from dataclasses import dataclass, replace

from workbench.accuracy.model_pair import ModelPair
from workbench.accuracy.stand_ins import suits_normal_samples
from workbench.inputs.scenario import Scenario

_MOST = 128
"""More would make each trial slower, and the ranges hardly better."""
_UNSAVED = "real-samples.npz"
_NOT_FILES = (
    f"`quantize` needs the samples' real values in a file: save them as {_UNSAVED}. A stored "
    "integer stands for scale × (stored − zero point)."
)
_NOT_RANDOM = (
    "the model was calibrated on real data, and random samples cannot stand in for that. Give "
    f"some with --input, here and for {_UNSAVED}."
)


@dataclass(frozen=True)
class CalibrationSet:
    scenario: Scenario
    arguments: list[str]
    note: str | None = None
    obstacle: str | None = None
    """Why nothing can be tried on them."""


def calibration_set(models: ModelPair, scenario: Scenario) -> CalibrationSet:
    samples, graph = models.workload.samples, models.quantized.graph
    count = min(samples.count, _MOST)
    scenario = replace(scenario, samples=count if count < samples.count else scenario.samples)
    unsaved = replace(scenario, inputs=_UNSAVED, image_scale=None, resize_images=False)
    if samples.seed is not None:
        fed = models.floating.graph.inputs
        first = [
            graph.tensors[i] for i, partner in models.pairing.tensors.items() if partner in fed
        ]
        if all(suits_normal_samples(tensor) for tensor in first if tensor.is_quantized):
            return CalibrationSet(scenario, scenario.as_arguments())
        return CalibrationSet(scenario, unsaved.as_arguments(), obstacle=_NOT_RANDOM)
    real = samples.unrounded(0, 1)
    if scenario.files and all(i in real or not graph.tensors[i].is_quantized for i in graph.inputs):
        return CalibrationSet(scenario, scenario.as_arguments())
    keys = models.floating.graph.keys
    arrays = {keys[index]: x for index, x in models.float_samples.read(0, count).items()}
    return CalibrationSet(replace(unsaved, inputs=arrays), unsaved.as_arguments(), _NOT_FILES)

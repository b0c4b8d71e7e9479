"""The samples from which the quantizer learns each activation's range."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from flatbuf.model import Signature
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload, prepare
from workbench.support.errors import InputError

_RANDOM = (
    "calibrated on random data, so the ranges will not suit real inputs. "
    "Give a hundred or more typical samples with --input."
)


@dataclass
class Calibration:
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    """By signature and input, the .npy file that holds the samples."""
    samples: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def write_samples(
    target: Target, signatures: Sequence[Signature], scenario: Scenario, folder: Path
) -> Calibration:
    """The user's samples serve the chosen signature. Any other gets generated ones."""
    chosen = prepare(target, scenario)
    calibration = Calibration(samples=chosen.samples.count, notes=list(chosen.samples.notes))
    if not scenario.inputs:
        calibration.warnings.append(f"The model was {_RANDOM}")
    for number, signature in enumerate(signatures):
        workload = chosen
        if signature.graph != chosen.job.graph_index:
            others = replace(scenario, signature=signature.key, inputs=(), shapes={})
            workload = prepare(target, others)
            if scenario.inputs:
                calibration.warnings.append(
                    f'Samples serve one signature, so "{signature.key}" was calibrated on '
                    "random data."
                )
        files = {index: f"{number}-{index}.npy" for index in workload.job.graph.inputs}
        _write(workload, {index: folder / file for index, file in files.items()})
        calibration.files[signature.key] = {name: files[i] for name, i in signature.inputs}
    return calibration


def _write(workload: Workload, paths: dict[int, Path]) -> None:
    graph, count = workload.job.graph, workload.samples.count
    for index, path in paths.items():
        tensor = graph.tensors[index]
        if tensor.dtype.numpy.hasobject:
            raise InputError(
                f'{workload.target.spelling}: the input "{graph.keys[index]}" holds strings, so '
                "the model cannot be calibrated. Use weight-only-int8 or dynamic-int8."
            )
        header = {"descr": tensor.dtype.numpy.str, "fortran_order": False}
        with path.open("wb") as file:
            npy.write_array_header_1_0(file, {**header, "shape": (count, *tensor.shape)})
    for values, _ in workload.batches():
        for index, path in paths.items():
            if not np.isfinite(values[index]).all():
                raise InputError(
                    f'The samples for "{graph.keys[index]}" hold NaN or infinity, which have no '
                    "range to calibrate on. Leave those samples out."
                )
            with path.open("ab") as file:
                file.write(values[index].tobytes())

"""Saves a case so that `workbench diff` can run it again."""

from pathlib import Path

from workbench.files import write_file
from workbench.samples.npz import NpzWriter
from workbench.workload import Workload

INPUT_FILE = "input.npz"


def save_case(workload: Workload, folder: Path) -> None:
    write_file(folder / "model.tflite", workload.target.content)
    keys, samples = workload.job.graph.keys, workload.samples
    with NpzWriter(folder / INPUT_FILE) as archive:
        archive.append({keys[i]: values for i, values in samples.read(0, samples.count).items()})

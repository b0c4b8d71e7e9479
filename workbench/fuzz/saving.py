"""Saves a case so that `workbench diff` can run it again."""

from pathlib import Path

from workbench.decompiling import save_recipe
from workbench.library import RECIPE_FILE
from workbench.samples.npz import NpzWriter
from workbench.workload import Workload

INPUT_FILE = "input.npz"


def save_case(workload: Workload, folder: Path, comment: str) -> None:
    save_recipe(workload.job.model, folder / RECIPE_FILE, comment=comment)
    keys, samples = workload.job.graph.keys, workload.samples
    with NpzWriter(folder / INPUT_FILE) as archive:
        archive.append({keys[i]: values for i, values in samples.read(0, samples.count).items()})

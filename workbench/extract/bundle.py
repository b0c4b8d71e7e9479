"""Writes a specimen as a folder that can be attached to a bug report."""

import json
import platform
import shlex
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.executor import Executor
from workbench import __version__
from workbench.decompiling import save_recipe
from workbench.extract.specimen import Specimen
from workbench.files import write_file
from workbench.fuzz.case import Case
from workbench.library import RECIPE_FILE
from workbench.report import ProducedRow
from workbench.reports import wording
from workbench.runtimes.base import About
from workbench.runtimes.engines import ENGINES
from workbench.samples.npz import NpzWriter
from workbench.text import printable

CASE_FILE = "case.json"
INPUT_FILE = "input.npz"


@dataclass(frozen=True)
class Evidence:
    specimen: Specimen
    runtime: str
    about: About
    observed: Array
    row: ProducedRow


def save_case(case: Case, folder: Path, comment: str) -> None:
    """A recipe and its samples, for `workbench diff FOLDER --input FOLDER/input.npz`."""
    workload = case.workload()
    save_recipe(case.model, folder / RECIPE_FILE, comment=comment)
    keys, samples = workload.job.graph.keys, workload.samples
    inputs = samples.read(0, samples.count)
    _save(folder / INPUT_FILE, {keys[index]: values for index, values in inputs.items()})


def write_bundle(evidence: Evidence, folder: Path) -> None:
    specimen, row = evidence.specimen, evidence.row
    graph = specimen.graph
    key = graph.keys[specimen.output]
    summary = printable(f"{row.op} is {row.verdict} on {evidence.runtime}: {_finding(row)}")
    save_case(specimen.case, folder, summary)
    write_file(folder / "model.tflite", specimen.case.workload().target.content)
    executor = Executor(specimen.model, sequence=specimen.sequence)
    expected = executor.run(specimen.inputs, specimen.samples).values[specimen.output]
    _save(folder / "expected.npz", {key: expected})
    _save(folder / "observed.npz", {key: evidence.observed})
    # A dump, a profile or a delegate has no interpreter to import: LiteRT's reference stands in.
    engine = ENGINES.get(evidence.runtime.partition("@")[0], ENGINES["litert-ref"])
    versions = {
        "runtime": evidence.about.version,
        "machine": evidence.about.machine,
        **evidence.about.details,
        "workbench": __version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
    }
    case = {
        "schema": 1,
        "runtime": evidence.runtime,
        "verdict": row.verdict,
        "rules": row.rules,
        "cause": row.cause,
        "versions": versions,
        "module": engine.package.module,
        "resolver": engine.resolver,
        "inputs": [graph.keys[index] for index in graph.inputs],
        "output": key,
        "position": graph.outputs.index(specimen.output),
    }
    write_file(folder / CASE_FILE, json.dumps(case, indent=2) + "\n")
    write_file(folder / "reproduce.py", files(__package__).joinpath("reproduce.py").read_bytes())
    again = ["workbench", "diff", ".", f"--input={INPUT_FILE}", f"--runtime={evidence.runtime}"]
    write_file(
        folder / "README.txt",
        _README.format(
            summary=summary,
            versions=printable(", ".join(f"{what} {v}" for what, v in versions.items() if v)),
            package=engine.package.distribution,
            again=printable(shlex.join(again + ["--sequence"] * specimen.sequence)),
        ),
    )


def _finding(row: ProducedRow) -> str:
    return wording.finding(row) or "it does not differ from the reference"


def _save(path: Path, arrays: dict[str, Array]) -> None:
    with NpzWriter(path) as archive:
        archive.append(arrays)


_README = """\
{summary}

Versions: {versions}

To reproduce it (the exit code is 1 if the difference shows):

    pip install {package}
    python reproduce.py

model.tflite   the one operator; test.recipe is the same as text
input.npz      its inputs by name; the first axis of every array is the sample
expected.npz   what the arithmetic of LiteRT's reference kernels (gemmlowp rounding) gives
observed.npz   what the runtime gave
case.json      the versions, and what reproduce.py needs

With the workbench installed, `{again}` gives the full report.
"""

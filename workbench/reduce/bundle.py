"""Writes a specimen as a folder that can be attached to a bug report."""

import json
import re
import shlex
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.executor import Executor
from kernels_ref.outcome import Outcome
from kernels_ref.results import Bounded, differs
from kernels_ref.step import Step
from workbench.inputs.library import RECIPE_FILE, summary
from workbench.inputs.recipe_saving import save_recipe
from workbench.inputs.runtime_name import RuntimeName
from workbench.inputs.samples.npz import NpzWriter
from workbench.inputs.targets import load_target
from workbench.reduce.specimen import Specimen
from workbench.reports import wording
from workbench.reports.report import ProducedRow, Verdict
from workbench.runtimes.backends.compiled import KERNELS
from workbench.runtimes.backends.gpu import IS_FLOAT32
from workbench.runtimes.base import RuntimeInfo
from workbench.runtimes.engines import ENGINES, Engine
from workbench.support.documents import read_document
from workbench.support.errors import InputError
from workbench.support.files import write_file
from workbench.support.plugin_loading import loaded
from workbench.support.text import printable
from workbench.support.versions import own_versions
from workbench.synthetic.case import Case

CASE_FILE = "case.json"
INPUT_FILE = "input.npz"
_BESIDE_THE_CASE = (
    *("model.tflite", "reproduce.py", "README.txt"),
    *("expected.npz", "observed.npz", "allowed.npz"),
)


@dataclass(frozen=True)
class Evidence:
    specimen: Specimen
    runtime: str
    info: RuntimeInfo
    observed: Array
    row: ProducedRow


def save_case(case: Case, folder: Path, comment: str) -> None:
    """A recipe and its samples, for `workbench diff FOLDER --input FOLDER/input.npz`."""
    workload = case.workload()
    save_recipe(case.model, folder / RECIPE_FILE, comment=comment)
    keys, samples = workload.job.graph.keys, workload.samples
    inputs = samples.read(0, samples.count)
    _save(folder / INPUT_FILE, {keys[index]: values for index, values in inputs.items()})


def bundle_files(folder: Path) -> list[str]:
    """Every file that `write_bundle` or `save_case` wrote there."""
    recipe = load_target(folder / RECIPE_FILE)
    names = [RECIPE_FILE, INPUT_FILE, *recipe.data_files]
    if (folder / CASE_FILE).exists():
        case = read_document(folder / CASE_FILE, "case", schema=1, limit=1 << 24)
        is_ours = {"verdict", "module", "resolver", "position"} <= case.keys()
        names = [CASE_FILE, *names, *_BESIDE_THE_CASE]
    else:  # Only the fuzzer saves a bare case, under a comment of its own making.
        is_ours = bool(re.fullmatch(r"On \S.*: [A-Z_\d]+ \w+: .*", summary(folder / RECIPE_FILE)))
    if not is_ours:
        raise InputError(f"{folder} holds no case that the workbench wrote.")
    return [name for name in names if (folder / name).exists()]


def write_bundle(evidence: Evidence, folder: Path) -> None:
    specimen, row = evidence.specimen, evidence.row
    headline = printable(f"{row.op} is {row.verdict} on {evidence.runtime}: {_finding(row)}")
    save_case(specimen, folder, headline)
    write_file(folder / "model.tflite", specimen.workload().target.content)
    for name, values in _arrays(evidence).items():
        _save(folder / f"{name}.npz", {specimen.graph.keys[specimen.output]: values})
    parts = RuntimeName.parse(evidence.runtime)
    engine, compiled = ENGINES.get(parts.engine), _compiled_options(evidence.runtime)
    # Any other runtime has no package to import, so LiteRT's reference kernels stand in.
    stand_in = "" if engine or compiled else _STAND_IN.format(runtime=printable(evidence.runtime))
    engine = engine or ENGINES["litert-ref"]
    case = _case(evidence, engine)
    if compiled:
        case |= {"module": "ai_edge_litert.compiled_model", "resolver": None, "compiled": compiled}
    write_file(folder / CASE_FILE, json.dumps(case, indent=2) + "\n")
    write_file(folder / "reproduce.py", files(__package__).joinpath("reproduce.py").read_bytes())
    again = ["workbench", "diff", ".", f"--input={INPUT_FILE}", f"--runtime={evidence.runtime}"]
    again += ["--sequence"] * specimen.sequence + loaded.as_arguments()
    release = f"=={evidence.info.version}" if parts.argument and parts.engine in ENGINES else ""
    readme = _README.format(
        summary=headline,
        versions=printable(", ".join(f"{what} {v}" for what, v in case["versions"].items() if v)),
        package=engine.package.distribution + release,
        stand_in=stand_in,
        again=printable(shlex.join(again)),
    )
    write_file(folder / "README.txt", readme)


def _compiled_options(runtime: str) -> dict[str, Any]:
    if runtime in IS_FLOAT32:
        return {"enforce_f32": IS_FLOAT32[runtime]}
    return {"kernel_mode": KERNELS[runtime]} if runtime in KERNELS else {}


def _arrays(evidence: Evidence) -> dict[str, Array]:
    """The expected and the observed output and, for a faulty float one, how far off it may be."""
    specimen, observed = evidence.specimen, evidence.observed
    margins: list[Array] = []

    def note_margins(step: Step, outcome: Outcome) -> Arithmetic:
        # A recurrent operator has an outcome for each of its states too.
        if step.op.outputs == (specimen.output,) and outcome.shape == observed.shape[1:]:
            margins.extend(_margin(r).ravel() for r in outcome.results if isinstance(r, Bounded))
        return Arithmetic()

    executor = Executor(specimen.model, sequence=specimen.sequence)
    expected = executor.run(specimen.inputs, specimen.samples, note_margins).values[specimen.output]
    arrays = {"expected": expected, "observed": observed}
    if sum(map(len, margins)) == expected.size > 0 and evidence.row.verdict is Verdict.UNEXPLAINED:
        allowed = np.concatenate(margins).reshape(expected.shape)
        # The variants together are more lenient than any one, and must not hide the fault.
        with np.errstate(invalid="ignore"):
            if (differs(expected, observed) & ~(abs(observed - expected) <= allowed)).any():
                arrays["allowed"] = allowed
    return arrays


def _margin(result: Bounded) -> Array:
    """How far from the baseline a correct result can be, under any variant."""
    baseline = result.baseline.astype(np.float64)
    reaches = [abs(result.under(r) - baseline) + result.estimate(r).bound for r in result.rules]
    # The variants' values were rounded to the output's type.
    margin = np.max(reaches, axis=0) + abs(np.spacing(result.baseline))
    return np.asarray(np.nan_to_num(margin, posinf=0))


def _case(evidence: Evidence, engine: Engine) -> dict[str, Any]:
    specimen, row, info = evidence.specimen, evidence.row, evidence.info
    graph = specimen.graph
    theirs = {"runtime": info.version, "machine": info.machine, **info.details}
    return {
        "schema": 1,
        "runtime": evidence.runtime,
        "verdict": row.verdict,
        "rules": row.rules,
        "cause": row.cause,
        "versions": theirs | own_versions(),
        "module": engine.package.module,
        "resolver": engine.resolver,
        "inputs": [graph.keys[index] for index in graph.inputs],
        "output": graph.keys[specimen.output],
        "input_indices": graph.inputs,
        "output_index": specimen.output,
        "position": graph.outputs.index(specimen.output),
    }


def _finding(row: ProducedRow) -> str:
    return wording.finding(row) or "it does not differ from the reference"


def _save(path: Path, arrays: dict[str, Array]) -> None:
    with NpzWriter(path) as archive:
        archive.append(arrays)


_STAND_IN = """
That runs LiteRT's reference kernels, which give the expected output. To see the difference, run
model.tflite on input.npz with {runtime} itself.
"""

_README = """\
{summary}

Versions: {versions}

To reproduce it (the exit code is 1 if the difference shows):

    pip install {package}
    python reproduce.py
{stand_in}
model.tflite   the one operator; test.recipe is the same as text
input.npz      its inputs by name; the first axis of every array is the sample
expected.npz   what the arithmetic of LiteRT's reference kernels (gemmlowp rounding) gives
observed.npz   what the runtime gave
allowed.npz    for a faulty float output only: how far a correct one can be from the expected
case.json      the versions, and what reproduce.py needs

With the workbench installed, `{again}` gives the full report.
"""

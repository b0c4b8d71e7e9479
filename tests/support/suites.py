"""A small project to run suites in."""

import json
import shutil

import numpy as np

from tests.support.cli import workbench
from tests.support.needs import ROOT

WRAPS = ROOT / "examples/faults/add_wraps/test.recipe"
"""Unexplained on LiteRT's default and builtin paths."""

ABS = """
operand { name: "x" type: INT8 shape { dim: [4, 5] } quant { scale: 0.0471 zero_point: 3 } }
operand { name: "y" type: INT8 shape { dim: [4, 5] } quant { scale: 0.0242 zero_point: -128 } }
operation { type: "Abs" version: 2 input: "x" output: "y" }
input: "x"
output: "y"
"""
DENSE = """
operand { name: "x" type: INT8 shape { dim: [4, 5] } quant { scale: 0.02 zero_point: 0 } }
operand {
  name: "w" type: INT8 shape { dim: [3, 5] }
  filler { tag: "npy" arg: "w.npy" } quant { scale: 0.01 zero_point: 0 }
}
operand { name: "y" type: INT8 shape { dim: [4, 3] } quant { scale: 0.05 zero_point: 0 } }
operation { type: "FullyConnected" input: ["x", "w", ""] output: "y" version: 6 }
input: "x"
output: "y"
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def save_random(path, shape, seed=0):
    np.save(path, np.random.default_rng(seed).integers(-127, 128, shape, dtype=np.int8))


def make_project(folder):
    """good/ passes, bad/ holds a finding, broken/ cannot be compiled, and x.npy fits good/."""
    write(folder / "good/abs.recipe", ABS)
    write(folder / "good/dense/test.recipe", DENSE)
    save_random(folder / "good/dense/w.npy", (3, 5))
    save_random(folder / "x.npy", (3, 4, 5))
    shutil.copy(WRAPS, write(folder / "bad/wraps.recipe", ""))
    write(folder / "broken/typo.recipe", ABS.replace("Abs", "Abz"))
    return folder


def suite(folder, *arguments, **options):
    """Run the program in `folder`. Its JSON report is the result's `report`."""
    saved = folder / "suite.json"
    saved.unlink(missing_ok=True)
    done = workbench("suite", *arguments, "--json", saved, cwd=folder, **options)
    done.report = json.loads(saved.read_text()) if saved.exists() else None
    return done


def statuses(report):
    """By target and runtime."""
    return {
        (target["model"]["name"], run["runtime"]): run["status"]
        for target in report["reports"]
        for run in target["runs"]
    }

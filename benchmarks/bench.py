"""What every measurement is made with, and the row of the table that it gives."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Command, timed
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.inputs.targets import load_target

_WORKBENCH = Path(sys.executable).with_name("workbench")


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    baseline: str
    value: float
    limit: float
    unit: str = "×"
    at_least: bool = False

    @property
    def holds(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit


@dataclass(frozen=True)
class Bench:
    models: Path
    folder: Path
    repeats: int

    def workbench(self, *words: str | Path | int, cores: int = 1) -> Command:
        return Command([_WORKBENCH, *words], self.folder, cores)

    def python(self, *words: str | Path) -> Command:
        return Command([sys.executable, *words], self.folder)

    def samples(self, model: Path, count: int) -> Path:
        """Saved, so that both sides read the same ones."""
        graph = load_target(model).model.graphs[0]
        (values,) = GeneratedSamples(graph, count, 0).read(0, count).values()
        np.save(self.folder / "samples.npy", values)
        return self.folder / "samples.npy"

    def produced(self, *words: str | Path | int) -> list[dict[str, Any]]:
        self.workbench("diff", *words, "--json", "report.json").run()
        (run,) = json.loads((self.folder / "report.json").read_text())["runs"]
        return sorted((row for row in run["operands"] if "op" in row), key=lambda r: r["op_index"])

    def ratio(
        self, work: str, ours: Command, baseline: Command, limit: float, more: int = 1
    ) -> Row:
        measured, base = timed([ours, baseline], self.repeats * more)
        return Row(work, str(measured), str(base), measured.median / base.median, limit)

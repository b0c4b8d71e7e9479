"""The measurements. Each checks its results before its time counts."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Command, footprint, timed
from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from flatbuf.tflite.writer import write_model
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.inputs.targets import load_target

_HERE = Path(__file__).parent
_WORKBENCH = Path(sys.executable).with_name("workbench")
_MOBILENET = "tflite-micro/mobilenet_v2_quantized_1x3x224x224.tflite"
_RUNS = (
    ("MobileNetV2", _MOBILENET, 40, 0.5),
    ("ResNet-8", "mlperf-tiny/pretrainedResnet_quant.tflite", 1000, 0.7),
    ("visual wake words", "mlperf-tiny/vww_96_int8.tflite", 1000, 0.7),
    ("keyword spotting", "mlperf-tiny/kws_ref_model.tflite", 1000, 0.7),
)
_MIB = 1 << 20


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


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"Not bit-exact: {what}")


def run(bench: Bench) -> Iterator[Row]:
    for name, file, count, limit in _RUNS:
        model = bench.models / file
        samples = bench.samples(model, count)
        rows = bench.produced(model, "--runtime", "litert-ref", "--input", samples)
        # LiteRT's reference FULLY_CONNECTED is fp64, so a few outputs may rightly differ.
        for row in rows:
            rule = "fp64" if row["op"] == "FULLY_CONNECTED" else "double"
            _require(rule in row["rules"], f"{name}, operator {row['op_index']}")
        result = bench.ratio(
            f"`run --runtime ref`, {name}, {count:,} samples",
            bench.workbench("run", model, "--runtime", "ref", "--input", samples, "-o", "ours.npz"),
            bench.python(_HERE / "baseline_run.py", model, samples, "theirs.npy"),
            limit,
        )
        (ours,) = np.load(bench.folder / "ours.npz").values()
        differing = np.count_nonzero(ours != np.load(bench.folder / "theirs.npy"))
        _require(differing == rows[-1]["accumulated"]["mismatches"], f"{name}, the output")
        yield result


def diff(bench: Bench) -> Iterator[Row]:
    model = bench.models / _MOBILENET
    samples = bench.samples(model, 20)
    options = model, "--runtime", "litert-builtin", "--input", samples
    script = bench.python(_HERE / "baseline_diff.py", model, samples)
    counted = {int(line.split()[0]): int(line.split()[1]) for line in script.run().splitlines()}
    for row in bench.produced(*options):
        same = row["accumulated"]["mismatches"] == counted[row["index"]]
        _require(same or row["op"] == "FULLY_CONNECTED", f"operator {row['op_index']}")
    work = "`diff --runtime litert-builtin`, MobileNetV2, 20 samples"
    yield bench.ratio(work, bench.workbench("diff", *options), script, 1.0, more=3)


def start(bench: Bench) -> Iterator[Row]:
    python = bench.python("-c", "import ai_edge_litert.interpreter")
    for work, words, limit in (
        ("`diff` of the main recipe on three paths", ("diff", "Quant_DepthwiseConv2D_I8_000"), 8),
        ("`--help`", ("--help",), 2),
        ("`list`", ("list",), 2),
    ):
        bench.workbench(*words).run()  # Compiles the modules.
        yield bench.ratio(work, bench.workbench(*words), python, limit, more=3)


def scaling(bench: Bench) -> Iterator[Row]:
    builtin = "--runtime", "litert-builtin"
    few, many = (
        bench.workbench("diff", bench.models / _MOBILENET, *builtin, "--samples", count)
        for count in (20, 200)
    )
    yield bench.ratio("`diff` of MobileNetV2, 200 samples against 20: time", many, few, 11)
    small, large = footprint(few), footprint(many)
    sizes = [f"{side.memory / _MIB:.0f} MiB" for side in (large, small)]
    yield Row("the same: peak memory", sizes[0], sizes[1], large.memory / small.memory, 1.2)
    files = [f"{side.temporary:,} bytes" for side in (large, small)]
    growth = large.temporary - small.temporary
    yield Row("the same: growth of temporary files", files[0], files[1], growth, 0, " bytes")
    everywhere = footprint(bench.workbench("diff", bench.models / _MOBILENET, "--samples", 200))
    work = "`diff` of MobileNetV2 on three paths, 200 samples: all processes"
    yield Row(
        work, f"{everywhere.memory / _MIB:.0f} MiB", "", everywhere.memory / _MIB, 500, " MiB"
    )
    deep, shallow = (
        bench.workbench("diff", _tower(bench.folder, depth), *builtin, "--samples", 32)
        for depth in (400, 40)
    )
    yield bench.ratio("`diff` of 400 convolutions against 40: time", deep, shallow, 11)


def suite(bench: Bench) -> Iterator[Row]:
    if len(os.sched_getaffinity(0)) < 2:
        print("`suite` is not measured, for want of a second core.", file=sys.stderr)
        return
    for samples in (8, 128):
        both = [bench.workbench("suite", "--samples", samples, cores=cores) for cores in (2, 1)]
        two, one = timed(both, bench.repeats)
        work = f"`suite` of the shipped library, {samples} samples, two cores against one: speed"
        yield Row(work, str(two), str(one), one.median / two.median, 1.6, at_least=True)


def _tower(folder: Path, depth: int) -> Path:
    """A chain of 3×3 convolutions whose scales keep the values alive."""
    rng, builder = np.random.default_rng(0), GraphBuilder()
    shape, quant, scales = (1, 32, 32, 16), Quant.of(0.05), np.full(16, 1 / 800)
    x = builder.input("x", "int8", shape, quant)
    for layer in range(depth):
        weights = rng.integers(-127, 128, (16, 3, 3, 16), np.int8)
        inputs = [
            x,
            builder.constant(f"w{layer}", weights, Quant.of(scales)),
            builder.constant(f"b{layer}", np.zeros(16, np.int32), Quant.of(scales * 0.05)),
        ]
        x = builder.tensor(f"y{layer}", "int8", shape, quant)
        builder.op("CONV_2D", inputs, [x], padding="SAME", version=3)
    path = folder / f"tower{depth}.tflite"
    path.write_bytes(write_model(builder.model([x])))
    return path


GROUPS: Mapping[str, Callable[[Bench], Iterator[Row]]] = {
    group.__name__: group for group in (run, diff, start, scaling, suite)
}

"""The measurements. Each checks its results before its time counts."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench, Row
from benchmarks.measuring import Command, footprint, timed
from benchmarks.models import chain, from_wheel, perceptron, tower

_HERE = Path(__file__).parent
_MOBILENET = "tflite-micro/mobilenet_v2_quantized_1x3x224x224.tflite"
_RUNS = (
    ("MobileNetV2", _MOBILENET, 40, 0.2),
    ("ResNet-8", "mlperf-tiny/pretrainedResnet_quant.tflite", 1000, 0.7),
    ("visual wake words", "mlperf-tiny/vww_96_int8.tflite", 1000, 0.7),
    ("keyword spotting", "mlperf-tiny/kws_ref_model.tflite", 1000, 0.7),
)
_MIB = 1 << 20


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
    yield bench.ratio(work, bench.workbench("diff", *options), script, 0.7)


def floats(bench: Bench) -> Iterator[Row]:
    words = bench.models / "mlperf-tiny/vww_96_float.tflite"
    pose = from_wheel(bench.folder, "mediapipe==0.10.14", "pose_landmark_full.tflite")
    pitch = from_wheel(bench.folder, "basic-pitch==0.4.0", "nmp.tflite")
    # The last two limits are a third of what commit 5fd5fb3 takes.
    for work, model, count, options, cores, limit in (
        ("one path, float visual wake words", words, 100, ["--runtime=litert-builtin"], 1, 1.5),
        ("three paths and two cores, pose_landmark_full", pose, 8, [], 2, 2.2),
        ("three paths and two cores, basic-pitch", pitch, 8, [], 2, 1.5),
    ):
        samples = bench.samples(model, count)
        yield bench.ratio(
            f"`diff` on {work}, {count} samples",
            bench.workbench("diff", model, "--input", samples, *options, cores=cores),
            bench.python(_HERE / "baseline_diff.py", model, samples),
            limit,
        )


def memory(bench: Bench) -> Iterator[Row]:
    def rows(work: str, model: Path, command: Command, **limits: float) -> Iterator[Row]:
        found, size = footprint(command), model.stat().st_size
        for scope, limit in limits.items():
            used = found.largest if scope == "largest" else found.memory
            what = f"{work}: {'largest process' if scope == 'largest' else 'all processes'}"
            yield Row(what, f"{used / 1e6:,.0f} MB", f"{size / 1e6:,.0f} MB", used / size, limit)

    model, one = perceptron(bench.folder, 200), "--runtime=litert"
    for words in (("diff", model), ("record", model, "-o", "goldens"), ("verify", "goldens")):
        work = f"`{words[0]}` of a dynamic-range model"
        yield from rows(work, model, bench.workbench(*words, one), largest=3, together=5)
    yield from rows(
        "`diff` of it on three paths", model, bench.workbench("diff", model), together=7
    )
    decompile = bench.workbench("decompile", model, "-o", "recipe/")
    yield from rows("`decompile` of it", model, decompile, together=2)
    model = perceptron(bench.folder, 67, weight_only=True)
    for runtime in ("litert-builtin", "litert"):
        command = bench.workbench("diff", model, "--runtime", runtime)
        yield from rows(
            f"`diff` of a weight-only model on `{runtime}`", model, command, together=10
        )
    model = perceptron(bench.folder, 650)
    work = "`diff` of a larger dynamic-range model on three paths"
    yield from rows(work, model, bench.workbench("diff", model), together=5.3)


def blocks(bench: Bench) -> Iterator[Row]:
    commands = []
    for operators in (5000, 1000):
        model, folder = chain(bench.folder, operators), f"chain{operators}"
        bench.workbench("record", model, "--blocks=prefix:1", "--samples=2", "-o", folder).run()
        commands.append(bench.workbench("verify", folder, "--by-block", "--runtime=litert-builtin"))
    yield bench.ratio(
        "`verify --by-block`, 5,000 operators against 1,000", commands[0], commands[1], 6
    )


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
        bench.workbench("diff", tower(bench.folder, depth), *builtin, "--samples", 32)
        for depth in (400, 40)
    )
    yield bench.ratio("`diff` of 400 convolutions against 40: time", deep, shallow, 11)


def cores(bench: Bench) -> Iterator[Row]:
    if len(os.sched_getaffinity(0)) < 2:
        print("Two cores are not measured, for want of a second.", file=sys.stderr)
        return
    many = "diff", bench.models / _MOBILENET, "--runtime=litert-builtin", "--samples=100"
    for work, words, least in (
        ("`diff` of MobileNetV2, 100 samples", many, 1.7),
        ("`suite` of the shipped recipes", ("suite",), 1.6),
    ):
        two, one = timed([bench.workbench(*words, cores=n) for n in (2, 1)], bench.repeats)
        work += ": speed on two cores against one"
        yield Row(work, str(two), str(one), one.median / two.median, least, at_least=True)


GROUPS: Mapping[str, Callable[[Bench], Iterator[Row]]] = {
    group.__name__: group for group in (run, diff, floats, start, scaling, blocks, memory, cores)
}

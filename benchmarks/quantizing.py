"""Holds `quantize` to its targets, on samples that the command never saw.

    python -m benchmarks.quantizing [--resnet18 FILE] [--resnet50 FILE] [--images FOLDER]

The files are `model.safetensors` of timm/resnet18.a1_in1k and timm/resnet50.a1_in1k on Hugging
Face. The folder is EliSchwartz/imagenet-sample-images on GitHub: one image for each class, in the
order of their names. It exits 1 if a target is missed.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Command, footprint
from benchmarks.resnets import images, resnet
from flatbuf.tflite.writer import write_model
from workbench.commands.evaluate import evaluate
from workbench.inputs.scenario import Scenario
from workbench.reports.evaluation import Evaluation

Row = tuple[str, str, bool]
"""What was asked, what was measured, and whether that meets it."""

_CLIP_SCALE, _CLIP_ZERO = np.float32(0.5847029), 83


@dataclass(frozen=True)
class Run:
    report: dict[str, Any]
    seconds: float
    """Of CPU, in all of its processes."""
    memory: int


def quantized(folder: Path, model: Path, *options: str) -> Run:
    """Calibrated on given.npy, as q.tflite. A result that fails `lint` ends the benchmark."""
    words = ["quantize", str(model), "-oq.tflite", "--json=q.json", "--input=given.npy", *options]
    before = os.times()
    memory = footprint(Command([sys.executable, "-m", "workbench", *words], folder)).memory
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return Run(json.loads((folder / "q.json").read_text()), seconds, memory)


def keyword_spotter(folder: Path, labelled: Path) -> Iterator[Row]:
    """Each fifth of the clips in turn calibrates, and the rest judge."""
    model = labelled / "kws_float.tflite"
    clips = (np.load(labelled / "kws_clips.npy").astype(np.float32) - _CLIP_ZERO) * _CLIP_SCALE
    for method in ("minmax", "best"):
        agreements, size = [], 0
        for fold in range(5):
            is_given = np.arange(len(clips)) % 5 == fold
            np.save(folder / "given.npy", clips[is_given])
            size = quantized(folder, model, "--scheme=int4", f"--method={method}").report["size"]
            unseen = Scenario(inputs=clips[~is_given])
            (run,) = evaluate(folder / "q.tflite", ["litert"], unseen, float_model=model).runs
            agreements.append(run.agreement or 0)
        mean, spread = np.mean(agreements), f"{min(agreements):.1%} to {max(agreements):.1%}"
        yield (
            f"keyword spotter, int4, {method}" + ": 98% agreement in 35,000 B" * (method == "best"),
            f"{mean:.1%} agreement ({spread}), {size:,} B",
            method != "best" or bool(mean >= 0.98 and size <= 35_000),
        )


def resnet18(folder: Path, model: Path, paths: list[Path]) -> Iterator[Row]:
    """The command gets images of the even classes, and the odd ones judge."""
    classes = np.arange(len(paths))
    np.save(folder / "unseen.npy", images(paths[1::2]))

    def judged() -> Evaluation:
        unseen = Scenario(inputs=folder / "unseen.npy")
        result = folder / "q.tflite"
        return evaluate(result, ["litert"], unseen, labels=classes[1::2], float_model=model)

    np.save(folder / "given.npy", images(paths[::8]))
    run = quantized(folder, model, "--scheme=int4", "--method=best")
    drop, figures = _figures(run, judged())
    holds = drop <= 3.5 and run.report["size"] <= 6.1e6 and run.seconds < 180 and run.memory < 3e9
    yield "ResNet-18, int4, best: within 3.5 points in 6.1 MB, 3 minutes and 3 GB", figures, holds

    np.save(folder / "given.npy", images(paths[::2]))
    np.save(folder / "labels.npy", classes[::2])
    run = quantized(folder, model, "--max-drop=1", "--labels=labels.npy")
    own = "{drop:.1f} ± {drop_margin:.1f}".format(**run.report["fidelity"])
    figures = f"{_figures(run, judged())[1]}; its own drop was {own}"
    yield "ResNet-18, --max-drop 1: 9 MB", figures, run.report["size"] <= 9e6


def overflows(folder: Path, model: Path, paths: list[Path]) -> Iterator[Row]:
    np.save(folder / "given.npy", images(paths[::64]))
    report = quantized(folder, model).report
    yield f"{model.stem}, int8: no sum can overflow", " ".join(report["notes"]), report["passed"]


def _figures(run: Run, found: Evaluation) -> tuple[float, str]:
    (ours,), theirs = found.runs, found.float_run
    assert theirs and theirs.top1 and ours.top1 is not None
    return 100 * (theirs.top1 - ours.top1), (
        f"top-1 {ours.top1:.1%} against {theirs.top1:.1%}, agreement {ours.agreement:.1%}, "
        f"{run.report['size'] / 1e6:.2f} MB, {run.seconds:.0f} s of CPU, {run.memory / 1e9:.1f} GB"
    )


def _rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    default = Path(__file__).parents[2] / "shared" / "corpus"
    corpus = Path(os.environ.get("WORKBENCH_CORPUS", default)).resolve()
    yield from keyword_spotter(folder, corpus / "labelled")
    paths = sorted(options.images.glob("*.JPEG")) if options.images else []
    for name in ("resnet18", "resnet50"):
        if not ((weights := getattr(options, name)) and paths):
            print(f"{name} was not measured: it needs --{name} and --images.", file=sys.stderr)
            continue
        (model := folder / f"{name}.tflite").write_bytes(write_model(resnet(weights)))
        yield from overflows(folder, model, paths)
        yield from resnet18(folder, model, paths) if name == "resnet18" else ()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quantizing", description=__doc__)
    for name in ("--resnet18", "--resnet50", "--images"):
        parser.add_argument(name, type=Path)
    options, missed = parser.parse_args(), False
    print("| asked | measured |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for asked, measured, holds in _rows(options, Path(folder)):
            print(f"| {asked} | {measured}{', missed' * (not holds)} |", flush=True)
            missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

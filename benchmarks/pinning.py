"""The figures of docs/reference/pinning.md. Exits 1 if a target is missed.

    python -m benchmarks.pinning identical [--runtime RUNTIME]...
    python -m benchmarks.pinning accuracy [--images FOLDER] [--runtime RUNTIME]...
    python -m benchmarks.pinning speed

FOLDER holds one ImageNet image for each class, whose sorted names are in the classes' order.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import workbench
from benchmarks.measuring import Command
from flatbuf.dtype import Array
from kernels_ref.operand import Format
from workbench.commands.pin.pinning import pin
from workbench.commands.run import joined, run_batches
from workbench.inputs.scenario import LITERT_PATHS, Scenario
from workbench.inputs.targets import load_target
from workbench.inputs.workload import prepare
from workbench.runtimes.catalog import open_runtime

CORPUS = Path(os.environ.get("WORKBENCH_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
TINY = ("ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8")
MOBILENET = CORPUS / "models/tflite-micro/mobilenet_v2_quantized_1x3x224x224.tflite"
RECIPES = ("Net_SpeechDepthwise_I8_000", "Net_TextDetector_I8_000", "Net_TextRecognizer_I8_000")
BOARDS = [f"{path}@qemu:{pi}" for pi in ("pi4", "pi5") for path in ("litert", "litert-builtin")]

Row = tuple[str, bool]
"""A line to print, and whether its target holds."""


def identical(names: Sequence[str]) -> Iterator[Row]:
    tiny = (CORPUS / f"models/mlperf-tiny/{name}.tflite" for name in TINY)
    targets: list[Path | str] = [*tiny, *RECIPES, MOBILENET]
    with ExitStack() as stack:
        runtimes = [stack.enter_context(open_runtime(name)) for name in ("ref", *names)]
        for target in targets:
            result = pin(target, runtimes=())
            report = result.report
            workload = prepare(result.content, Scenario(samples=1 if target is MOBILENET else 4))
            ours, *others = (joined(list(run_batches(workload, each))) for each in runtimes)
            unequal = [
                name
                for name, theirs in zip(names, others, strict=True)
                if any(not np.array_equal(x, theirs.get(key, ())) for key, x in ours.items())
            ]
            proved = sum(entry.proved for entry in report.operators)
            growth = report.size_after / report.size_before - 1
            verdict = f"differ on {unequal}" if unequal else f"identical on {len(names)} runtimes"
            line = f"{proved} of {len(report.operators)} proved, size {growth:+.1%}, {verdict}"
            yield f"{report.model.name}: {line}", report.passed and not unequal


def accuracy(runtimes: Sequence[str], images: Path | None) -> Iterator[Row]:
    clips = np.load(CORPUS / "labelled/kws_clips.npy")
    labels = np.loadtxt(CORPUS / "labelled/kws_labels.txt", int)
    yield from _top1(CORPUS / "models/mlperf-tiny/kws_ref_model.tflite", clips, labels, runtimes)
    if images:
        pictures = _imagenet(images)
        # Mirrored, they round anew, which shows how much of a change in top-1 is chance.
        for view in (pictures, pictures[..., ::-1]):
            yield from _top1(MOBILENET, view, np.arange(len(pictures)), runtimes)


def _top1(path: Path, samples: Array, labels: Array, runtimes: Sequence[str]) -> Iterator[Row]:
    def scores(model: Path | bytes, runtime: str) -> Array:
        (output,) = workbench.run(model, runtime, Scenario(inputs=samples)).values()
        return output.reshape(len(labels), -1)

    classes = np.array([scores(path, runtime).argmax(axis=1) for runtime in runtimes])
    each = 100 * (classes == labels).mean(axis=1)
    unstable = (classes != classes[0]).any(axis=0).sum()
    figures = ", ".join(f"{top1:.1f}% on {name}" for top1, name in zip(each, runtimes, strict=True))
    yield f"{path.stem}: {figures}; {unstable} of {len(labels)} samples change class", True
    for margin in (True, False):
        content = pin(path, margin=margin, runtimes=()).content
        first, second = (scores(content, runtime) for runtime in runtimes[:2])
        top1, unequal = 100 * np.mean(first.argmax(axis=1) == labels), (first != second).sum()
        line = (
            f"  pinned, {margin=}: {top1:.1f}% against {each.mean():.2f}%; {unequal} scores differ"
        )
        yield line, top1 >= each.mean() - 0.5 and not unequal


def _imagenet(folder: Path) -> Array:
    """As torchvision prepares them: the short side to 256, the middle 224, normalized."""
    from PIL import Image

    (graph,) = load_target(MOBILENET).model.graphs
    x, samples = Format(graph.tensors[graph.inputs[0]]), []
    for path in sorted(folder.glob("*.JPEG")):
        image = Image.open(path).convert("RGB")
        side = min(image.size) * 224 / 256
        left, top = ((length - side) / 2 for length in image.size)
        crop = image.resize(
            (224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side)
        )
        real = (np.asarray(crop) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        stored = np.clip(np.rint(real / x.scale) + x.zero, -128, 127).astype(np.int8)
        samples.append(stored.transpose(2, 0, 1)[np.newaxis])
    return np.array(samples)


def speed() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        pinned, program = Path(scratch, "pinned.tflite"), (sys.executable, "-m", "workbench")
        commands = ("pin", MOBILENET, "-o", pinned), ("diff", MOBILENET)
        seconds = [
            [_cpu_seconds(Command([*program, *words], Path(scratch))) for words in commands]
            for _ in range(3)
        ]
        pinning, diffing = np.median(seconds, axis=0)
        ratio = pinning / diffing
        yield f"pin {pinning:.1f} s, diff {diffing:.1f} s of CPU: {ratio:.2f}×", ratio <= 3
        before, after = _invocations([MOBILENET, pinned])
    ratio = after / before
    yield f"XNNPACK {before * 1e3:.2f} ms, pinned {after * 1e3:.2f} ms: {ratio:.3f}×", ratio <= 1.05


def _cpu_seconds(command: Command) -> float:
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command.run()
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)


def _invocations(models: Sequence[Path]) -> list[float]:
    """The median CPU time of one inference on one thread. The models take turns."""
    from ai_edge_litert.interpreter import Interpreter

    interpreters = [Interpreter(str(path), num_threads=1) for path in models]
    times: list[list[float]] = [[] for _ in models]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
    for _ in range(200):
        for interpreter, seconds in zip(interpreters, times, strict=True):
            start = time.process_time()
            interpreter.invoke()
            seconds.append(time.process_time() - start)
    return list(map(statistics.median, times))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pinning", description=__doc__)
    parser.add_argument("what", choices=("identical", "accuracy", "speed"))
    parser.add_argument("--runtime", action="append")
    parser.add_argument("--images", type=Path)
    options = parser.parse_args()
    rows = {
        "identical": identical(options.runtime or (*LITERT_PATHS, "micro", *BOARDS)),
        "accuracy": accuracy(options.runtime or LITERT_PATHS, options.images),
        "speed": speed(),
    }[options.what]
    missed = False
    for line, holds in rows:
        print(line + ", MISSED" * (not holds), flush=True)
        missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

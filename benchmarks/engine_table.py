"""Each engine's rule for each kind of int8 operator, and whether pinned networks agree there.

    python -m benchmarks.engine_table NETWORK.tflite... [--runtime RUNTIME]...

It prints the table of docs/reference/devices.md. Every engine must be set up; the two that are
plugins are loaded from examples/engines.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import workbench
from workbench.inputs.scenario import Scenario
from workbench.inputs.workload import Workload, prepare
from workbench.judging.comparison import run_comparison
from workbench.reports.report import Run, Verdict
from workbench.runtimes.base import Runtime
from workbench.runtimes.catalog import open_runtime
from workbench.support.plugin_loading import load_file
from workbench.synthetic.case import Case
from workbench.synthetic.ties import near_ties, tie_geometry

ENGINES = (
    *("litert", "litert-builtin", "litert-ref", "litert-compiled", "micro", "tflite-runtime"),
    *("litert@qemu:pi4", "litert-builtin@qemu:pi4", "tflite-runtime@qemu:armv7"),
    *("tosa", "litert-gpu", "litert-gpu:fp16", "openvino", "tvm"),
)
_LAYERS = {"conv": "CONV_2D", "depthwise": "DEPTHWISE_CONV_2D", "dense": "FULLY_CONNECTED"}
_KEPT = "SOFTMAX"
"""Pinned, it becomes lookups in tables, which some engines lack."""
_RECIPES = {
    "add": "Quant_Add_I8_001",
    "average": "Quant_AveragePool2D_I8_000",
    "softmax": "Quant_Softmax_I8_000",
}


def operators() -> Iterator[Workload]:
    """Random values seldom tell close rules apart, so the layers' sums are swept across ties."""
    for code in _LAYERS.values():
        yield Case(*near_ties(tie_geometry(code, 64, (2, 1)))).workload(code)
    for recipe in _RECIPES.values():
        yield prepare(recipe, Scenario(samples=64))


def rule(run: Run) -> str:
    if not run.produced:
        return "refused"
    (row,) = run.produced
    if row.verdict in (Verdict.UNEXPLAINED, Verdict.UNCHECKED):
        return "none"
    return "`double`" if row.verdict is Verdict.EXACT else f"`{row.rules[0]}`"


def sameness(runs: Sequence[Run]) -> str:
    """Over every pinned operand, against the reference kernels."""
    if not all(run.produced for run in runs):
        return "refused"
    rows = ([row for row in run.produced if row.op != _KEPT] for run in runs)
    same = sum(all(row.verdict is Verdict.EXACT for row in each) for each in rows)
    return "yes" if same == len(runs) else f"{same} of {len(runs)}"


@cache
def pinned(network: Path, *keep: str) -> Workload:
    return prepare(workbench.pin(network, keep=keep).content, Scenario(samples=4))


def row_of(runtime: Runtime, singles: Sequence[Workload], networks: Sequence[Path]) -> list[str]:
    def run(workload: Workload) -> Run:
        comparison = run_comparison(workload, [runtime])
        comparison.model_failure()  # It raises if the engine is missing, which is no refusal.
        return comparison.report.runs[0]

    same = sameness([run(pinned(network)) for network in networks])
    if same == "refused":
        same += f"; {sameness([run(pinned(each, _KEPT)) for each in networks])} with {_KEPT} kept"
    return [f"`{runtime.name}`", *(rule(run(each)) for each in singles), same]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="+", type=Path)
    parser.add_argument("--runtime", action="append")
    arguments = parser.parse_args()
    for plugin in sorted(Path(__file__).parents[1].glob("examples/engines/*.py")):
        load_file(plugin)
    singles = list(operators())
    header = ["engine", *_LAYERS, *_RECIPES, "pinned"]
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for name in arguments.runtime or ENGINES:
        with open_runtime(name) as runtime:
            print(f"| {' | '.join(row_of(runtime, singles, arguments.networks))} |", flush=True)


if __name__ == "__main__":
    main()

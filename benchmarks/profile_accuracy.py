"""How well each shipped profile predicts models that its probe never saw.

    python benchmarks/profile_accuracy.py [--cases N] [--seed S] [NAME]...

It runs the shipped recipes and N fuzz cases on the profile and on the runtime that it was probed
from, and compares every operand. It exits 1 if a prediction is wrong without a warning.
"""

import argparse
import sys
from collections import Counter
from itertools import cycle, islice

from flatbuf.dtype import Array
from kernels_ref.errors import InvalidOperator
from kernels_ref.results import differs
from workbench.commands.fuzz.trial import CaseId
from workbench.commands.probe.regenerate import SHIPPED
from workbench.commands.run import run_batches
from workbench.inputs.library import SHIPPED as RECIPES
from workbench.inputs.scenario import Scenario
from workbench.inputs.workload import Workload, prepare
from workbench.runtimes.base import Runtime
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import RuntimeFailure
from workbench.support.text import table
from workbench.synthetic.case import rotation

RESULTS = ("right", "right, warned", "wrong, warned", "wrong, silent", "float", "not run")


def recipe_workloads() -> list[Workload]:
    recipes = sorted(RECIPES.glob("*/test.recipe"))
    return [prepare(recipe, Scenario(samples=2)) for recipe in recipes]


def fuzz_workloads(cases: int, seed: int = 0) -> list[Workload]:
    names = enumerate(islice(cycle(rotation()), cases))
    return [CaseId(name, seed, number).workload() for number, name in names]


def predict(workload: Workload, profile: Runtime, runtime: Runtime) -> tuple[str, object]:
    """One of `RESULTS`, and the warnings or the operands that differ."""
    try:
        ours, theirs = (list(run_batches(workload, x)) for x in (profile, runtime))
    except (RuntimeFailure, InvalidOperator) as failure:
        return "not run", str(failure)
    warnings = ours[-1].warnings
    if any("float arithmetic" in warning for warning in warnings):
        return "float", warnings
    wrong = {
        name
        for predicted, real in zip(ours, theirs, strict=True)
        for name, values in real.arrays.items()
        if name in predicted.arrays and not _same(predicted.arrays[name], values)
    }
    if wrong:
        return ("wrong, warned", warnings) if warnings else ("wrong, silent", sorted(wrong))
    return ("right, warned" if warnings else "right"), warnings


def _same(predicted: Array, real: Array) -> bool:
    return predicted.shape == real.shape and not differs(predicted, real).any()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SHIPPED))
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    workloads = [*recipe_workloads(), *fuzz_workloads(arguments.cases, arguments.seed)]
    rows, silent = [], 0
    for name in arguments.names:
        results: Counter[str] = Counter()
        with open_runtime(f"profile:{name}") as profile, open_runtime(SHIPPED[name]) as runtime:
            for workload in workloads:
                result, remark = predict(workload, profile, runtime)
                results[result] += 1
                if result.startswith("wrong") or result == "right, warned":
                    print(f"{name} {workload.target.name}: {result}: {remark}", file=sys.stderr)
        rows.append([name, *(str(results[result]) for result in RESULTS)])
        silent += results["wrong, silent"]
    print(*table(["profile", *(f">{result}" for result in RESULTS)], rows), sep="\n")
    return int(silent > 0)


if __name__ == "__main__":
    sys.exit(main())

"""How compiling a recipe scales, and how cheaply a recipe past the limits is refused.

    python benchmarks/recipe_scaling.py

Each figure is one `workbench compile` in a process of its own: processor time and peak memory,
the best of three. The ratios leave out what a one-value recipe costs.
It exits 1 if a target is missed.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

MOST_RATIO = 15
MILLION_SECONDS = 5
REFUSAL_SECONDS, REFUSAL_MB = 2, 200


def constant(count: int, dtype: str, filler: Iterable[str]) -> Iterator[str]:
    yield f'operand {{ name: "w" type: {dtype} shape {{ dim: {count} }} filler {{\n'
    yield from filler
    yield '} }\noutput: "w"\n'


def one_a_line(count: int) -> Iterator[str]:
    yield 'tag: "explicit"\n'
    yield from (f'  arg: "{index / 7919 - 50:.6f}"\n' for index in range(count))


def in_a_list(count: int) -> Iterator[str]:
    yield 'tag: "explicit" arg: [0'
    yield from (f", {index % 255 - 127}" for index in range(1, count))
    yield "]"


def chain(count: int) -> Iterator[str]:
    for index in range(count + 1):
        yield f'operand {{ name: "t{index}" type: FLOAT32 shape {{ dim: [1, 8] }} }}\n'
    for index in range(count):
        yield f'operation {{ type: "ReLU" input: "t{index}" output: "t{index + 1}" }}\n'
    yield f'input: "t0" output: "t{count}"\n'


def before_a_huge_shape(filler: Iterable[str]) -> Iterator[str]:
    yield 'operand { name: "w" type: FLOAT32 filler {\n'
    yield from filler
    yield "} shape { dim: 2000000000 } }\n"


HUGE_OPERAND = 'operand { name: "x" type: INT8 shape { dim: [100000, 100000] } }'
GAUSSIAN = ['tag: "gaussian" arg: [0, 1]']
SCALING: dict[str, tuple[int, Callable[[int], Iterable[str]]]] = {
    "float values, one a line": (100_000, lambda n: constant(n, "FLOAT32", one_a_line(n))),
    "int8 values in a list": (100_000, lambda n: constant(n, "INT8", in_a_list(n))),
    "gaussian draws": (3_000_000, lambda n: constant(n, "FLOAT32", GAUSSIAN)),
    # Below a few thousand, the garbage collector makes no full pass, so 1× would be too cheap.
    "operations": (5_000, chain),
}
REFUSALS: dict[str, Callable[[], Iterable[str]]] = {
    "100 MB of text": lambda: repeat("# " + "-" * 997 + "\n", 100_000),
    "100,000 nested blocks": lambda: repeat("graph {", 100_000),
    "5,000,000 blocks": lambda: repeat("operand {}" * 1000, 5_000),
    "20,000,000 values": lambda: constant(1, "INT8", repeat("1," * 1000, 20_000)),
    "2,000,000,000 draws": lambda: constant(2_000_000_000, "FLOAT32", GAUSSIAN),
    "a huge shape after 3,000,000 lines": lambda: before_a_huge_shape(one_a_line(3_000_000)),
    "the same after a list of 9,000,000": lambda: before_a_huge_shape(in_a_list(9_000_000)),
    "the same after 100,000 operations": lambda: itertools.chain(chain(100_000), [HUGE_OPERAND]),
}


# Start-up varies by more than a small recipe takes, so the child says when it was over.
CHILD = """
import time, numpy.random, flatbuf.recipe.compiler, workbench.targets, workbench.cli.app as app
app.build_app("compile")
print(time.process_time(), flush=True)
app.main()
"""


class Cost(NamedTuple):
    seconds: float
    after_start: float
    mb: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s{self.mb:4.0f} MB"


def measure(parts: Iterable[str], expect: int = 0) -> Cost:
    """The text is streamed to its file, since a child inherits its parent's peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "test.recipe")
        with recipe.open("w") as stream:
            stream.writelines(parts)
        return min(compile_once(recipe, expect) for _ in range(3))


def compile_once(recipe: Path, expect: int) -> Cost:
    command = [sys.executable, "-c", CHILD, "compile", str(recipe), "-o", f"{recipe}.tflite"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
        if (code := os.waitstatus_to_exitcode(status)) != expect:
            sys.exit(f"workbench compile exited with {code}, not {expect}")
        start = float(child.communicate()[0].split()[0])
    seconds = usage.ru_utime + usage.ru_stime
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, seconds - start, usage.ru_maxrss * unit / 1e6)


def main() -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    least = measure(constant(1, "FLOAT32", GAUSSIAN))
    print(f"{'':26}{'1×':>10}{'at 1×':>16}{'at 10×':>16}{'time':>8}{'memory':>8}")
    print(f"{'one value':36}{least}")
    missed = []
    for name, (count, recipe) in SCALING.items():
        small, large = measure(recipe(count)), measure(recipe(10 * count))
        fixed = least.after_start
        time = (large.after_start - fixed) / max(small.after_start - fixed, 0.001)
        memory = (large.mb - least.mb) / max(small.mb - least.mb, 1)
        print(f"{name:26}{count:10,}{small}{large}{time:7.1f}×{memory:7.1f}×")
        if max(time, memory) > MOST_RATIO or ("values" in name and large.seconds > MILLION_SECONDS):
            missed.append(name)
    print("\nrefused:")
    for name, refused in REFUSALS.items():
        cost = measure(refused(), expect=2)
        print(f"{name:36}{cost}")
        if cost.seconds > REFUSAL_SECONDS or cost.mb > REFUSAL_MB:
            missed.append(name)
    if missed:
        print(f"\nmissed the target: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())

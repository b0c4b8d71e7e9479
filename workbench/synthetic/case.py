"""A model with samples to try, and the fuzz generators, which the modules under `cases/` add to."""

import importlib
import pkgutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cache, cached_property

import numpy as np
from numpy.random import Generator

from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Graph, Model
from kernels_ref.executor import Executor
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.inputs.job import Job
from workbench.inputs.samples.arrays import ArraySamples
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.synthetic import cases

_SAMPLES = 2


@dataclass(frozen=True, eq=False)
class Case:
    model: Model
    inputs: Values = field(default_factory=dict)
    """By tensor index, sample axis first. Without them, generated samples are used."""
    sequence: bool = False
    seed: int = 0

    @property
    def graph(self) -> Graph:
        return self.model.graphs[0]

    @property
    def samples(self) -> int:
        return max(map(len, self.inputs.values()), default=1)

    @cached_property
    def last_step(self) -> tuple[Step, Values]:
        """The last operator and its inputs, where those before it only unpack constants."""
        executor = Executor(self.model, check_shapes=False)
        return executor.steps[-1], executor.begin(self.inputs, self.samples).values

    @cached_property
    def outcome(self) -> Outcome:
        """Of that operator's first output."""
        step, values = self.last_step
        return step.evaluate(values, self.samples)[step.op.outputs[0]]

    def workload(self, name: str = "case") -> Workload:
        target = Target.of(self.model, name)
        job = Job(self.model, target.content, sequence=self.sequence)
        if self.graph.inputs and not self.inputs:
            return Workload(
                target, job, GeneratedSamples(job.graph, _SAMPLES, self.seed, self.model.graphs)
            )
        return Workload(target, job, ArraySamples(self.inputs))


Draw = Callable[[Generator], Case]

_generators: dict[str, tuple[Draw, int]] = {}


def generator(name: str, weight: int = 1) -> Callable[[Draw], Draw]:
    """Register `draw(rng)`. A generator of weight 3 gets three times as many cases."""

    def register(draw: Draw) -> Draw:
        _generators[name] = draw, weight
        return draw

    return register


@cache
def generators() -> Mapping[str, tuple[Draw, int]]:
    for module in pkgutil.walk_packages(cases.__path__, f"{cases.__name__}."):
        importlib.import_module(module.name)
    return dict(sorted(_generators.items()))


def rotation(only: Sequence[str] = ()) -> list[str]:
    """The generators' names in the order that cases take them, each as often as its weight."""
    known = generators()
    for pattern in only:
        if not any(fnmatch(name, pattern.lower()) for name in known):
            hint = did_you_mean(pattern, known) or f"They are: {', '.join(known)}."
            raise InputError(f'No case generator matches "{pattern}". {hint}')
    names = [n for n in known if not only or any(fnmatch(n, p.lower()) for p in only)]
    heaviest = max(known[name][1] for name in names)
    return [name for turn in range(heaviest) for name in names if turn < known[name][1]]


def draw_case(name: str, seed: int, number: int) -> Case:
    rng = np.random.default_rng([seed, zlib.crc32(name.encode()), number])
    return replace(generators()[name][0](rng), seed=number)

"""A fuzz case, and the table of generators, which the modules under `cases/` add to."""

import importlib
import pkgutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cache

import numpy as np
from numpy.random import Generator

from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Model
from kernels_ref.step import Values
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
    inputs: Values | None = None
    """By tensor index, sample axis first. Without them, generated samples are used."""
    sequence: bool = False
    seed: int = 0

    def workload(self, name: str = "case") -> Workload:
        target = Target.of(self.model, name)
        job = Job(self.model, target.content, sequence=self.sequence)
        if self.inputs is None:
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

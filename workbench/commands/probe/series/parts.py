"""What the series share: a probe, and scales that put results next to ties."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import Array, DType
from flatbuf.model import Model, Quant
from kernels_ref.executor import Executor
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.runtimes.profiles.operator_class import classify
from workbench.runtimes.profiles.profile import OperatorClass
from workbench.synthetic import draw

ATTEMPTS = 24
"""How often a series is drawn before the rules that remain count as indistinguishable."""


@dataclass(frozen=True, eq=False)
class Probe:
    """A model of one operator, with its samples."""

    model: Model
    inputs: Values

    @cached_property
    def outcome(self) -> Outcome:
        step, values, samples = self._prepared
        return step.evaluate(values, samples)[step.op.outputs[0]]

    @cached_property
    def op_class(self) -> OperatorClass:
        step, values, _ = self._prepared
        return classify(step, values, self.outcome)

    @cached_property
    def _prepared(self) -> tuple[Step, Values, int]:
        executor, samples = Executor(self.model), len(next(iter(self.inputs.values())))
        return executor.steps[0], executor.begin(self.inputs, samples).values, samples


@dataclass(frozen=True)
class Series:
    operator: str
    probes: Callable[[], Iterator[Probe]]


def drawn(operator: str, one: Callable[[Generator], Probe], attempts: int = ATTEMPTS) -> Series:
    return Series(operator, lambda: (one(seeded(operator, n)) for n in range(attempts)))


def seeded(operator: str, attempt: int) -> Generator:
    return np.random.default_rng([zlib.crc32(operator.encode()), attempt])


def kindred_scales(rng: Generator, near: float, count: int) -> list[float]:
    """Small multiples of one number. In float32, their ratios are a hair off simple fractions."""
    unit = near / 8 * rng.uniform(0.8, 1.25)
    return [float(np.float32(unit * multiple)) for multiple in rng.integers(4, 13, count)]


def quant(rng: Generator, dtype: DType, scale: float) -> Quant | None:
    """With a zero point near the middle of the type."""
    if dtype.is_float:
        return None
    middle = (sum(dtype.limits) + 1) // 2
    return Quant.of(scale, middle + draw.between(rng, -30, 30) if dtype.bits == 8 else 0)


def step_for(dtype: DType, reach: float = 6.0) -> float:
    """The scale at which the type spans ±`reach`."""
    return reach / 2.0 ** (dtype.bits - 1)


def one_operator(
    code: str,
    inputs: Sequence[tuple[Array, Quant | None]],
    output: tuple[DType, Sequence[int], Quant | None],
    *parameters: ArrayLike,
    **options: Any,
) -> Probe:
    """Each input's values have a sample axis. `parameters` are further, constant inputs."""
    builder = GraphBuilder()
    indices = [
        builder.input(f"x{n}", DType(values.dtype.name), values.shape[1:], held_as)
        for n, (values, held_as) in enumerate(inputs)
    ]
    fed = {index: values for index, (values, _) in zip(indices, inputs, strict=True)}
    indices += [builder.constant(f"p{n}", values) for n, values in enumerate(parameters)]
    y = builder.tensor("y", *output)
    builder.op(code, indices, [y], **options)
    return Probe(builder.model([y]), fed)

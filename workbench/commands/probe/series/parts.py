"""What the series share: a probe, and scales that put results next to ties."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import Array, DType
from flatbuf.model import Quant
from workbench.runtimes.profiles.operator_class import classify
from workbench.runtimes.profiles.profile import OperatorClass
from workbench.synthetic import draw
from workbench.synthetic.case import Case

ATTEMPTS = 24
"""How often a series is drawn before the rules that remain count as indistinguishable."""


def class_of(probe: Case) -> OperatorClass:
    return classify(*probe.last_step, probe.outcome)


@dataclass(frozen=True)
class Series:
    operator: str
    probes: Callable[[], Iterator[Case]]


def drawn(operator: str, one: Callable[[Generator], Case], attempts: int = ATTEMPTS) -> Series:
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
) -> Case:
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
    return Case(builder.model([y]), fed)

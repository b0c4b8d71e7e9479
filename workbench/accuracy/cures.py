"""A change to `quantize`'s options that may win accuracy back, and is yet to be tried."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from workbench.accuracy.model_pair import ModelPair
from workbench.accuracy.reals import step_of
from workbench.reports.figures import Cause


@dataclass(frozen=True)
class Cure:
    """In the float model's terms, since that is what `quantize` is given."""

    purpose: str
    schemes: Mapping[int | str, str] = field(default_factory=dict)
    """By an operator's index, or an input's name."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    method: str | None = None
    scheme: str | None = None
    """For the whole model."""


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    advice: str
    cures: list[Cure] = field(default_factory=list)
    """Alternatives, the likeliest first."""
    outliers: list[int] = field(default_factory=list)


def together(cures: Sequence[Cure]) -> Cure:
    """Like traps in every layer must be mended at once, since one alone gains next to nothing."""
    ranges: dict[str, tuple[float, float]] = {}
    for name, ends in (item for cure in cures for item in cure.ranges.items()):
        both = (*ends, *ranges.get(name, ends))
        ranges[name] = min(both), max(both)
    first, *more = dict.fromkeys(cure.purpose for cure in cures)
    schemes = {at: scheme for cure in cures for at, scheme in cure.schemes.items()}
    return Cure(first + f", and {len(more):,} more like it" * bool(more), schemes, ranges)


def in_scheme(models: ModelPair, operands: list[int], *schemes: str) -> list[Cure]:
    """For each scheme, the cure that gives it to whatever makes these quantized operands."""
    graph, paired = models.floating.graph, models.pairing.tensors
    partners = {paired[index] for index in operands if index in paired}
    inputs = [graph.keys[index] for index in sorted(partners - graph.producers.keys())]
    made = partners & graph.producers.keys()
    ops = sorted({models.float_op_indices[graph.producers[index]] for index in made})
    first = operands[0]
    ours = models.quantized.graph
    at = ours.producers.get(first)
    subject = "the input" if at is None else f"{at} {ours.ops[at].label}"
    subject += " and what reads it" * (len(inputs) + len(ops) > 1)
    places: list[int | str] = [*inputs, *ops]
    return [Cure(f"Make {subject} {scheme}", dict.fromkeys(places, scheme)) for scheme in schemes]


def with_readers(models: ModelPair, index: int) -> list[int]:
    """The operand and its readers' outputs. A reader left narrow would round it again."""
    graph = models.quantized.graph
    found, carriers, step = [index], {index}, step_of(graph.tensors[index])
    for op in graph.ops:
        if carriers.intersection(op.inputs):
            found += op.outputs
            carriers.update(i for i in op.outputs if step and step_of(graph.tensors[i]) == step)
    return found

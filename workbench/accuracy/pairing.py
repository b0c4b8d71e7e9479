"""Which float operator each quantized one stands for, by the graphs' structure.

Two operators pair if they have one type and output shapes, and read operands that are already
paired. Among several, as with the three projections of an attention layer, the nearest weights
decide. After an operator without a partner, equal weights or names pick the thread up again.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, zip_longest

import numpy as np

from flatbuf.model import ABSENT, Graph, Op
from flatbuf.resources import resources
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Executor
from kernels_ref.step import Step
from workbench.accuracy.reals import is_real, real_constant

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "FAKE_QUANT")
RECTIFIERS = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
FUSED = "fused_activation_function"

_COMMUTATIVE = ("ADD", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
_SAME_WEIGHTS = 0.35
"""The relative distance up to which quantization explains a difference; int4 comes to 0.15."""


@dataclass(frozen=True, eq=False)
class Pair:
    step: Step
    partners: tuple[Step, ...]
    """The float operator, and an activation that `step` has fused. Empty for a conversion."""
    inputs: Mapping[int, int]
    """From the quantized graph's tensors to the float graph's, and so are `outputs`."""
    outputs: Mapping[int, int]
    operands: Sequence[tuple[int, int]] = ()
    """Every input beside the partner's, constants too. Either may be `ABSENT`."""
    distance: float = 0.0
    """Between the two operators' constants, relative to their size."""

    @property
    def has_other_weights(self) -> bool:
        return self.distance > _SAME_WEIGHTS


@dataclass
class Pairing:
    tensors: dict[int, int]
    pairs: list[Pair] = field(default_factory=list)
    lone: list[Step] = field(default_factory=list)
    lone_float: list[Step] = field(default_factory=list)


def pair_up(quantized: Executor, floating: Executor, inputs: Mapping[int, int]) -> Pairing:
    handles = dict(_paired_handles(quantized.graph, floating.graph))
    pairing, matcher = Pairing({**inputs, **handles}), _Matcher(quantized, floating)
    for step in quantized.steps:
        if pair := matcher.match(step, pairing.tensors):
            pairing.pairs.append(pair)
            pairing.tensors.update(pair.outputs)
        else:
            pairing.lone.append(step)
    pairing.lone_float = [step for steps in matcher.free.values() for step in steps]
    pairing.tensors = {a: b for a, b in pairing.tensors.items() if a not in handles}
    return pairing


def _paired_handles(ours: Graph, theirs: Graph) -> Iterator[tuple[int, int]]:
    """A streaming model's variables: by their names, else in the order of their first reads."""
    a, b = (sorted(resources(graph), key=lambda each: each.reads) for graph in (ours, theirs))
    named = {resource.name: resource for resource in b}
    if all(resource.name in named for resource in a):
        b = [named[resource.name] for resource in a]
    for mine, partner in zip(a, b, strict=False):
        yield from zip(mine.handles, cycle(partner.handles))


def activation_of(op: Op) -> str:
    fused = op.code if op.code in RECTIFIERS else op.options.get(FUSED)
    return str(fused) if fused in RECTIFIERS else "NONE"


class _Wiring:
    """A graph's connections, seen through its conversions and its variables' several handles."""

    def __init__(self, executor: Executor) -> None:
        every = resources(executor.graph)
        self._sources = {handle: each.handles[0] for each in every for handle in each.handles}
        self._readers: defaultdict[int, list[Step]] = defaultdict(list)
        for step in executor.steps:
            if step.op.code in CONVERSIONS and step.needs:
                self._sources[step.op.outputs[0]] = self.source(step.needs[0])
            else:
                for index in step.needs:
                    self._readers[self.source(index)].append(step)

    def source(self, index: int) -> int:
        return self._sources.get(index, index)

    def readers(self, step: Step) -> list[Step]:
        return [reader for index in step.op.outputs for reader in self._readers[index]]


class _Matcher:
    def __init__(self, quantized: Executor, floating: Executor) -> None:
        self._ours, self._theirs = _Wiring(quantized), _Wiring(floating)
        self.free: defaultdict[str, list[Step]] = defaultdict(list)
        for step in floating.steps:
            if step.op.code not in CONVERSIONS:
                self.free[step.op.label].append(step)

    def match(self, step: Step, known: Mapping[int, int]) -> Pair | None:
        if step.op.code in CONVERSIONS:
            if not step.needs or (source := known.get(step.needs[0])) is None:
                return None
            return Pair(step, (), {step.needs[0]: source}, {step.op.outputs[0]: source})
        found = list(self._connected(step, known)) or list(self._recognised(step))
        if not found:
            return None
        best = min(found, key=_misfit)
        for partner in best.partners:
            self.free[partner.op.label].remove(partner)
        return best

    def _connected(self, step: Step, known: Mapping[int, int]) -> Iterator[Pair]:
        source = self._theirs.source
        for partner, order in self._alike(step):
            agree = [
                source(known[ours]) == source(theirs)
                for ours, theirs in zip(step.op.inputs, order, strict=False)
                if ours in known
            ]
            if all(agree) and (agree or not step.needs):
                yield self._pair(step, partner, order)

    def _recognised(self, step: Step) -> Iterator[Pair]:
        constants = (step.constants[i] for i in step.op.inputs if i in step.constants)
        has_weights = any(is_real(c.tensor) and c.values.size > 1 for c in constants)
        for partner, order in self._alike(step):
            pair = self._pair(step, partner, order)
            if (has_weights or _same_names(pair)) and not pair.has_other_weights:
                yield pair

    def _alike(self, step: Step) -> Iterator[tuple[Step, tuple[int, ...]]]:
        """The free operators of the same form, each with an order of its inputs that fits."""
        for partner in self.free[step.op.label]:
            if _form(step, step.op.outputs) == _form(partner, partner.op.outputs):
                inputs = partner.op.inputs
                for order in (inputs, inputs[::-1]) if step.op.code in _COMMUTATIVE else (inputs,):
                    if _form(step, step.op.inputs) == _form(partner, order):
                        yield partner, order

    def _pair(self, step: Step, partner: Step, order: tuple[int, ...]) -> Pair:
        partners = (partner, *self._fused_away(step, partner))
        both = list(zip_longest(step.op.inputs, order, fillvalue=ABSENT))
        return Pair(
            step,
            partners,
            {ours: theirs for ours, theirs in both if ours in step.needs},
            dict(zip(step.op.outputs, partners[-1].op.outputs, strict=True)),
            both,
            _distance(step, partner, both),
        )

    def _fused_away(self, step: Step, partner: Step) -> list[Step]:
        """The float activation that `step` has fused, or leaves to its output's range."""
        readers = self._theirs.readers(partner)
        if FUSED not in step.op.options or activation_of(partner.op) != "NONE":
            return []
        kept = {reader.op.code for reader in self._ours.readers(step)}
        for reader in readers:
            code = reader.op.code
            is_implied = activation_of(step.op) == "NONE" and len(readers) == 1 and code not in kept
            is_direct = reader.needs == partner.op.outputs and reader in self.free[code]
            if code in RECTIFIERS and is_direct and (is_implied or code == activation_of(step.op)):
                return [reader]
        return []


def _form(step: Step, indices: tuple[int, ...]) -> list[object]:
    """The position and shape of each computed operand. A bias may be left out on one side."""
    return [
        (position, step.graph.tensors[index].shape)
        for position, index in enumerate(indices)
        if index != ABSENT and index not in step.constants
    ]


def _distance(step: Step, partner: Step, both: list[tuple[int, int]]) -> float:
    """Of all real constants together. Others, such as axes, only break ties, by a little."""
    apart = size = unequal = 0.0
    for ours, theirs in both:
        if ours not in step.constants or theirs not in partner.constants:
            continue
        first, second = step.constants[ours], partner.constants[theirs]
        if not is_real(second.tensor):
            unequal += not np.array_equal(first.values, second.values)
        elif first.values.size != second.values.size:
            return 1.0
        else:
            try:
                a, b = real_constant(step.graph, first), real_constant(partner.graph, second)
            except Unsupported:
                continue
            usable = np.isfinite(b.ravel())
            apart += float(np.square(a.ravel() - b.ravel())[usable].sum())
            size += float(np.square(b.ravel()[usable]).sum())
    return (min(1.0, (apart / size) ** 0.5) if size else float(apart > 0)) + 0.01 * unequal


def _same_names(pair: Pair) -> bool:
    ours, theirs = pair.step.graph.tensors, pair.partners[0].graph.tensors
    return all(ours[a].name and ours[a].name == theirs[b].name for a, b in pair.outputs.items())


def _misfit(pair: Pair) -> tuple[float, int, bool]:
    ours, theirs = pair.step.op.options, pair.partners[0].op.options
    differences = sum(ours[name] != theirs.get(name) for name in ours)
    return pair.distance, differences, not _same_names(pair)

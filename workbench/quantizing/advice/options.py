"""The options of `quantize` that would make a model again, and those with a cure added."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from flatbuf.dtype import DType
from workbench.accuracy.constants import constant_pairs
from workbench.accuracy.cures import Cure
from workbench.accuracy.model_pair import ModelPair
from workbench.quantizing.plan import Bounds, spelled
from workbench.quantizing.schemes import FLOAT, INT8, INT16X8, SCHEMES, Scheme, scheme_of

_TAKE_INT4 = ("CONV_2D", "FULLY_CONNECTED")


@dataclass(frozen=True)
class Options:
    scheme: Scheme
    schemes: Mapping[int | str, Scheme] = field(default_factory=dict)
    """Overrides, by an operator's index or an input's name."""
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    method: str = "minmax"

    def cured(self, cure: Cure) -> "Options":
        options = self
        if cure.scheme:  # Overrides that were wider than the old scheme may not be so now.
            kept = {at: its for at, its in self.schemes.items() if its in (FLOAT, INT16X8)}
            options = replace(self, scheme=SCHEMES[cure.scheme], schemes=kept)
        schemes = {**options.schemes, **{at: SCHEMES[name] for at, name in cure.schemes.items()}}
        return Options(
            options.scheme,
            {at: its for at, its in schemes.items() if its is not options.scheme},
            {**self.bounds, **cure.ranges},
            cure.method or self.method,
        )

    @property
    def overrides(self) -> list[str]:
        inputs = [f"{at}={its.name}" for at, its in self.schemes.items() if isinstance(at, str)]
        return inputs + spelled({i: its for i, its in self.schemes.items() if isinstance(i, int)})

    @property
    def ranges(self) -> list[str]:
        return [f"{name}={low:.4g}..{high:.4g}" for name, (low, high) in self.bounds.items()]

    def as_arguments(self) -> list[str]:
        return [
            f"--scheme={self.scheme.name}",
            *[f"--method={self.method}"] * (self.method != "minmax"),
            *(f"--override={text}" for text in self.overrides),
            *(f"--range={text}" for text in self.ranges),
        ]


def present_options(models: ModelPair) -> Options:
    """Read from the quantized model's types. Its method and its calibration cannot be."""
    graph = models.quantized.graph
    found = (scheme_of(graph, pair.step.op) for pair in models.pairing.pairs if pair.partners)
    candidates = [scheme for scheme in dict.fromkeys(found) if scheme and scheme is not FLOAT]
    ways = (Options(scheme, dict(_exceptions(models, scheme))) for scheme in candidates or [FLOAT])
    return replace(min(ways, key=lambda way: len(way.schemes)), bounds=dict(_clips(models)))


def _exceptions(models: ModelPair, scheme: Scheme) -> Iterator[tuple[int | str, Scheme]]:
    ours, theirs = models.quantized.graph, models.floating.graph
    for index in ours.inputs:
        tensor = ours.tensors[index]
        its = INT16X8 if tensor.dtype is DType.INT16 else INT8 if tensor.is_quantized else FLOAT
        fed = models.pairing.tensors[index]
        if theirs.tensors[fed].dtype.is_float and its.activations != scheme.activations:
            yield theirs.keys[fed], its
    for pair in models.pairing.pairs:
        its_scheme = scheme_of(ours, pair.step.op)
        for partner in pair.partners if its_scheme else ():
            expected = [scheme.for_operator(theirs, partner.op)]
            if partner.op.code not in _TAKE_INT4 and expected[0].fallback:
                expected.append(expected[0].fallback)
            if its_scheme and its_scheme not in expected:
                yield models.float_op_indices[partner.index], its_scheme


def _clips(models: ModelPair) -> Iterator[tuple[str, Bounds]]:
    for pair in models.pairing.pairs:
        for constant in constant_pairs(pair) if pair.partners else ():
            if constant.was_clipped and constant.ours.any():
                ends = min(0.0, constant.ours.min()), max(0.0, constant.ours.max())
                yield models.floating.graph.keys[constant.float_index], ends

"""The `accuracy` part of the diff report. Field names are the JSON's."""

from dataclasses import dataclass, field
from typing import Literal

Part = Literal["input_rounding", "weight_rounding", "output_rounding", "clipping"]
Cause = Literal[
    "input_rounding", "weight_rounding", "output_rounding", "clipping", "outlier_channel"
]


@dataclass(frozen=True)
class Noise:
    """Quantized minus float."""

    snr_db: float | None
    """Null where the error or the signal is zero throughout."""
    rms: float
    """In real units."""
    max_steps: float | None
    """The figures in steps are null for a float operand."""
    mean_steps: float | None
    rms_steps: float | None
    non_finite: int = 0
    """Elements left out, since NaN or infinity is involved."""


@dataclass(frozen=True)
class Parts:
    """Element by element, these add up to the local error."""

    input_rounding: Noise
    weight_rounding: Noise
    output_rounding: Noise
    clipping: Noise


@dataclass(frozen=True)
class ChannelNoise:
    channel: int
    snr_db: float


@dataclass(frozen=True, kw_only=True)
class Subject:
    index: int
    key: str
    op: str | None
    """Null for an input of the model."""
    op_index: int | None


@dataclass(frozen=True, kw_only=True)
class PairedOperand(Subject):
    float_index: int
    float_key: str
    local: Noise | None = None
    """This operator alone, on the float model's inputs to it. Null for indices and booleans."""
    accumulated: Noise | None = None
    parts: Parts | None = None
    clipped: float | None = None
    """The share of the local results that the operand's range cannot hold."""
    worst_channels: list[ChannelNoise] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Unpaired(Subject):
    model: Literal["quantized", "float"]
    reason: str


@dataclass(frozen=True, kw_only=True)
class Culprit(Subject):
    effect_snr_db: float | None
    """At the model's outputs, with this operand's own error alone. Null if they turn to NaN."""
    share: float
    """Of the summed noise power of all the effects."""
    cause: Cause | None = None
    """Measured for the first few only."""
    outliers: list[int] = field(default_factory=list)
    advice: str | None = None


@dataclass(frozen=True)
class OutputAccuracy:
    key: str
    accumulated: Noise
    top1_agreement: float | None
    """For a classifier, the share of decisions on which the two models agree."""


@dataclass(frozen=True)
class BlockAccuracy:
    name: str
    share: float
    """The sum of its operators' shares."""
    accumulated_snr_db: float | None
    """At the worst of its outputs."""
    worst: str | None
    """The key of its highest-ranking operand."""


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """The model against the float one that it came from, both run by the reference kernels."""

    float_model: str
    float_sha256: str
    effect_samples: int
    """How many of the samples the ranking was measured on."""
    outputs: list[OutputAccuracy]
    ranking: list[Culprit]
    """The operands that have an effect on the outputs, largest first."""
    operands: list[PairedOperand]
    unpaired: list[Unpaired]
    blocks: list[BlockAccuracy] = field(default_factory=list)

"""The `accuracy` part of the diff report. Field names are the JSON's."""

from dataclasses import dataclass, field
from typing import Literal, get_args

Part = Literal["input_rounding", "weight_rounding", "output_rounding", "clipping"]
Breakage = Literal["activation", "bias", "scales", "weights", "options", "arithmetic"]
"""The ways in which a conversion can be wrong, and not just coarse."""
BadRange = Literal["huge_constant", "shared_scale", "calibration_range"]
Cause = Literal[Part, BadRange, "outlier_channel", "broken"]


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


@dataclass(frozen=True, kw_only=True)
class Finding(Subject):
    """Something that more bits would not mend."""

    kind: Literal[Breakage, BadRange]
    message: str

    @property
    def is_breakage(self) -> bool:
        return self.kind in get_args(Breakage)


@dataclass(frozen=True)
class Trial:
    """A model on LiteRT, against the float one."""

    snr_db: float | None
    """Over all outputs; null without any error, or with NaN."""
    top1_agreement: float | None
    bytes: int


@dataclass(frozen=True)
class Remedy:
    purpose: str
    command: str
    """Whole. It includes the remedies before it, if they were tried."""
    trial: Trial | None = None
    """Of the model that the command writes. Null if it is untried."""


@dataclass(frozen=True)
class Advice:
    remedies: list[Remedy]
    present: Trial | None = None
    """The model as it is, measured as the remedies were."""
    note: str | None = None
    """Why the remedies are untried, or why there are none."""


@dataclass(frozen=True)
class OutputAccuracy:
    key: str
    accumulated: Noise
    top1_agreement: float | None
    """For a classifier, the share of decisions on which the two models agree."""
    faint_heads: dict[str, Noise] = field(default_factory=dict)
    """Float operands that are joined into this output, and are far smaller than the rest of it."""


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
    """How many of the samples the head of the ranking was measured on."""
    outputs: list[OutputAccuracy]
    ranking: list[Culprit]
    """The operands that have an effect on the outputs, largest first."""
    operands: list[PairedOperand]
    unpaired: list[Unpaired]
    blocks: list[BlockAccuracy] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    advice: Advice | None = None

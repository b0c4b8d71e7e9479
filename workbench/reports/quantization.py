"""What `quantize` did. Field names are the JSON's, sizes are bytes, and shares are fractions."""

from dataclasses import dataclass, field

from workbench import __version__
from workbench.support.errors import Exit

SCHEMA = 1


@dataclass(frozen=True)
class OperatorScheme:
    """Of one operator of the float model."""

    subgraph: int
    op_index: int
    op: str
    asked: str
    scheme: str


@dataclass(frozen=True, kw_only=True)
class Fidelity:
    """On the samples that were held out. A figure that the model or the labels lack is null."""

    top1: float | None
    float_top1: float | None
    agreement: float | None
    snr_db: float | None
    """Null also for outputs that are the float model's, or that hold NaN."""
    drop: float | None
    """In points: of top-1 with labels, and otherwise of agreement."""
    drop_margin: float | None
    """Half the width of its 95% interval."""
    expected_drop: float | None = None
    """With labels, a steadier estimate, from how sure the float model was where they disagree."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One mix of schemes that a search built and measured."""

    scheme: str
    overrides: list[str]
    size: int
    fidelity: Fidelity
    is_sound: bool
    """Whether it passes `lint`, suits the devices, and is proved if it was pinned."""
    meets_budget: bool
    is_chosen: bool = False


@dataclass(frozen=True, kw_only=True)
class Quantization:
    schema: int = SCHEMA
    workbench: str = __version__
    passed: bool
    problems: list[str]
    """Why it did not pass."""
    refused: bool
    """Whether a device cannot run the result, which the command then does not write."""
    model: str
    sha256: str
    """Of the result."""
    size: int
    float_size: int
    scheme: str
    overrides: list[str]
    ranges: list[str]
    method: str
    hold_out: float
    devices: list[str]
    pinned: bool
    """With the six before it, the options that give this result without a search."""
    operators: list[OperatorScheme]
    samples: int
    """How many it was calibrated on."""
    held_out: int = 0
    fidelity: Fidelity | None = None
    max_size: int | None = None
    max_drop: float | None = None
    trials: list[Trial] = field(default_factory=list)
    """In the order in which they were tried."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> Exit:
        return Exit.PASSED if self.passed else Exit.FINDING

"""What `compare` found. Field names are the JSON's, and shares are fractions."""

from dataclasses import dataclass, field
from typing import Literal

from workbench import __version__
from workbench.reports.evaluation import Disagreement, Scores
from workbench.reports.figures import Noise, Subject
from workbench.support.errors import Exit

SCHEMA = 1

Kind = Literal["interface", "operator", "quantization", "weights", "metadata"]


@dataclass(frozen=True)
class Change:
    kind: Kind
    message: str
    operand: str | None = None
    """In NEW. Null for the whole file, and for what only OLD has."""
    op: str | None = None
    op_index: int | None = None
    subgraph: int = 0
    size: float = 1.0
    """From 0 to 1, to order changes of one kind by. 1 is a change of type or structure."""


@dataclass(frozen=True, kw_only=True)
class Build:
    name: str
    sha256: str
    operators: int
    file_bytes: int
    arena_bytes: int
    """On TFLite Micro, as `lint` estimates it."""
    macs: int
    scores: Scores | None = None
    """On the samples. NEW's agreement and outputs are against OLD's."""


@dataclass(frozen=True, kw_only=True)
class Drift(Subject):
    """An operand of NEW against its partner in OLD, on the reference kernels."""

    old_key: str
    noise: Noise


@dataclass(frozen=True, kw_only=True)
class Comparison:
    schema: int = SCHEMA
    workbench: str = __version__
    old: Build
    new: Build
    changes: list[Change]
    samples: int = 0
    """0 if the two cannot be run on the same samples."""
    agreement: float | None = None
    """The share of decisions that both make alike; null for models without classes."""
    disagreements: list[Disagreement] = field(default_factory=list)
    first_departure: Drift | None = None
    drift: list[Drift] = field(default_factory=list)
    """Every paired operand, in the order of execution."""
    drift_samples: int = 0
    required: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[str]:
        runs = ((build.name, build.scores) for build in (self.old, self.new))
        return [f"{name} on {run.runtime}: {run.error}" for name, run in runs if run and run.error]

    @property
    def passed(self) -> bool:
        return self.exit_code == Exit.PASSED

    @property
    def exit_code(self) -> Exit:
        if self.errors:
            return Exit.RUNTIME_FAILED
        return Exit.FINDING if self.shortfalls else Exit.PASSED

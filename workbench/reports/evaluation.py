"""What `evaluate` found. Field names are the JSON's, and shares are fractions."""

from dataclasses import dataclass, field

from workbench import __version__
from workbench.reports.figures import Noise
from workbench.support.errors import Exit

SCHEMA = 1


@dataclass(frozen=True)
class OutputError:
    key: str
    noise: Noise


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One model on one runtime. An interval is Wilson's, at 95%."""

    runtime: str
    error: str | None = None
    """Why the runtime failed. It then has no figures."""
    top1: float | None = None
    top1_interval: list[float] | None = None
    top5: float | None = None
    top5_interval: list[float] | None = None
    top1_by_class: list[float | None] = field(default_factory=list)
    """Null for a class without samples."""
    agreement: float | None = None
    """The share of decisions that are the other model's, too."""
    agreement_interval: list[float] | None = None
    outputs: list[OutputError] = field(default_factory=list)
    """Against the other model's."""


@dataclass(frozen=True)
class Disagreement:
    sample: int
    file: str | None
    label: int | None
    classes: dict[str, int]
    """What each runtime, or each model, decided; -1 for NaN."""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    schema: int = SCHEMA
    workbench: str = __version__
    model: str
    sha256: str
    samples: int
    scores: str | None
    """The output that classes were taken from; null for a model without classes."""
    classes: int | None
    decisions: int = 1
    """For each sample, such as one for each pixel. Disagreements are listed only for one."""
    runs: list[Scores]
    float_model: str | None = None
    float_run: Scores | None = None
    disagreements: list[Disagreement] = field(default_factory=list)
    """The samples on which the runtimes decide differently."""
    required: list[str] = field(default_factory=list)
    """What every runtime had to reach, in words."""
    shortfalls: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def failed_runs(self) -> list[Scores]:
        return [run for run in (*self.runs, self.float_run) if run and run.error]

    @property
    def passed(self) -> bool:
        return self.exit_code == Exit.PASSED

    @property
    def exit_code(self) -> Exit:
        if self.failed_runs:
            return Exit.RUNTIME_FAILED
        return Exit.FINDING if self.shortfalls else Exit.PASSED

"""The diff report. Field names are the JSON's, and every renderer reads only this."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from workbench.inputs.blocks import Block
from workbench.reports.figures import Accuracy
from workbench.support.errors import Exit

SCHEMA_VERSION = 1
GOLDENS = "the goldens"
"""In place of a RUNTIME, the name of the run that `verify` compares against."""
Role = Literal["input", "constant", "intermediate", "output", "state"]


class Verdict(StrEnum):
    """From best to worst."""

    EXACT = "exact"
    EXPLAINED = "explained"
    WITHIN = "within"
    UNCHECKED = "unchecked"
    UNEXPLAINED = "unexplained"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True)
class Difference:
    """A float operand's step is the spacing of its type at its largest reference value."""

    elements: int
    mismatches: int
    max_steps: int | float
    """Over the finite differences."""
    non_finite: int = 0
    """The mismatches that involve NaN or infinity."""


@dataclass(frozen=True)
class Error:
    """output − ideal, over the elements that are not clipped."""

    max_steps: float
    mean_steps: float
    rms_steps: float
    clipped: float


@dataclass(frozen=True)
class Channel(Error):
    mismatches: int


@dataclass(frozen=True)
class Split:
    """The half-open ranges that the two rules of one `rules` entry cover."""

    rule: str
    axis: str
    width: int
    loop: list[int]
    leftover: list[int]


@dataclass(frozen=True)
class Element:
    sample: int
    index: list[int]


@dataclass(frozen=True)
class Histogram:
    """Of the error in steps, on a subset of the elements. The end bins take all beyond them."""

    low: float
    high: float
    counts: list[int]


@dataclass(frozen=True)
class MismatchMap:
    """Introduced mismatches, counted on a coarse grid over two axes."""

    rows: str
    columns: str
    counts: list[list[int]]


@dataclass(frozen=True)
class Range:
    """The finite values seen. The two shares are None unless the operand is quantized."""

    min: int | float
    max: int | float
    used: float | None = None
    saturated: float | None = None


@dataclass(frozen=True, kw_only=True)
class OperandRow:
    subgraph: int
    index: int
    name: str
    key: str
    """The name in tensor files and for `--operand`."""
    role: Role
    dtype: str
    shape: list[int]
    range: Range | None = None
    quantization_error: Error | None = None
    """Of a constant that was drawn as real values."""

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")


@dataclass(frozen=True, kw_only=True)
class ProducedRow(OperandRow):
    op: str
    op_index: int
    delegated: bool | None
    verdict: Verdict
    passed: bool
    rules: list[str] = field(default_factory=list)
    splits: list[Split] = field(default_factory=list)
    reason: str | None = None
    """Why it is `unchecked`, or what is known about an `unexplained` one."""
    cause: str | None = None
    """The name of a usual fault that reproduces an `unexplained` operand."""
    introduced: Difference | None = None
    accumulated: Difference | None = None
    worst: Element | None = None
    """Where the introduced difference is largest."""
    error: Error | None = None
    channels: list[Channel] = field(default_factory=list)
    histogram: Histogram | None = None
    mismatch_map: MismatchMap | None = None

    @property
    def differs(self) -> bool:
        return self.verdict is Verdict.UNEXPLAINED or bool(
            self.introduced and self.introduced.mismatches
        )


@dataclass(frozen=True)
class AppFault:
    """A mistake in the program around the model, such as in how it feeds an input."""

    kind: str
    """A stable name, such as `signedness` or `stale-state`."""
    message: str


@dataclass(frozen=True, kw_only=True)
class Run:
    runtime: str
    status: Literal["ok", "failed"]
    message: str | None = None
    version: str = ""
    machine: str = ""
    details: dict[str, str] = field(default_factory=dict)
    operands: list[OperandRow] = field(default_factory=list)
    app_faults: list[AppFault] = field(default_factory=list)
    """Any of them fails the gate."""

    @property
    def produced(self) -> list[ProducedRow]:
        """In the order of execution."""
        rows = [row for row in self.operands if isinstance(row, ProducedRow)]
        return sorted(rows, key=lambda row: row.op_index)

    @property
    def passed(self) -> bool:
        is_sound = self.status == "ok" and not self.app_faults
        return is_sound and all(row.passed for row in self.produced)

    @property
    def verdict(self) -> Verdict:
        """The worst of its operands' verdicts."""
        nothing = Verdict.EXACT if self.status == "ok" else Verdict.UNCHECKED
        return max((row.verdict for row in self.produced), key=lambda v: v.rank, default=nothing)

    @property
    def first_difference(self) -> ProducedRow | None:
        return next((row for row in self.produced if row.differs), None)


@dataclass(frozen=True)
class ModelInfo:
    name: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Report:
    schema: int = SCHEMA_VERSION
    passed: bool
    require: str
    samples: int
    seed: int | None
    model: ModelInfo
    arguments: list[str] = field(default_factory=list)
    """The TARGET and the options that give the same samples again."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    runs: list[Run]
    against: Run | None = None
    """The run that stands in for the reference, itself judged against the reference kernels."""
    blocks: list[Block] = field(default_factory=list)
    accuracy: Accuracy | None = None
    """What quantization cost, with `--float`."""

    @property
    def completed_runs(self) -> list[Run]:
        return [run for run in (*self.runs, self.against) if run and run.status == "ok"]

    @property
    def failed_runs(self) -> list[Run]:
        return [run for run in (*self.runs, self.against) if run and run.status == "failed"]

    @property
    def exit_code(self) -> Exit:
        if self.failed_runs:
            return Exit.RUNTIME_FAILED
        return Exit.PASSED if self.passed else Exit.FINDING

    @property
    def app_faults(self) -> list[tuple[Run, AppFault]]:
        return [(run, fault) for run in self.completed_runs for fault in run.app_faults]

    def findings(self) -> Iterator[tuple[Run, ProducedRow]]:
        """The operands that fail the gate."""
        return ((run, row) for run in self.runs for row in run.produced if not row.passed)


@dataclass(frozen=True)
class Unloaded:
    """Among several targets' reports, a target that could not even be loaded."""

    name: str
    message: str

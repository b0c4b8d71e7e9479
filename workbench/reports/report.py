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
NEAR_TIE = "near-tie"
"""In place of a rule, for an operand that is correctly rounded except next to ties."""
SHARED = "shared"
"""The fault of two runs that agree on what no known arithmetic gives."""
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
    largest: float | None = None
    """For a float operand: `max_steps` as a number."""
    peak: float | None = None
    """For a float operand: its largest finite reference value."""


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
class Deviation:
    """The elements that lie more than a step from their ideal value, or are the wrong boolean."""

    elements: int
    max_steps: float
    arithmetic: str | None = None
    """What the rule that reproduces them does."""


@dataclass(frozen=True)
class Span:
    """Operators that were judged as a whole, since the tensors between them were not shown."""

    operators: int
    sample: int | None = None
    """If rounding's reach had to be measured: the sample that the two figures are of."""
    distance: float | None = None
    """From the reference, in steps, or as a number for a float operand."""
    reach: float | None = None
    """How far rounding alone can move that sample."""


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
    fault: str | None = None
    """The name of a known fault, such as `wrap32`. It fails the gate unless it is allowed."""
    deviation: Deviation | None = None
    span: Span | None = None
    judged_at: str | None = None
    """For an operand that was not shown: the key of the one at which its span was judged."""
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
    inner: list[ProducedRow] = field(default_factory=list)
    """The operands inside a WHILE, an IF or a composite. Its own row has their worst verdict."""
    app_faults: list[AppFault] = field(default_factory=list)
    """Any of them fails the gate."""

    @property
    def produced(self) -> list[ProducedRow]:
        """In the order of execution."""
        rows = [row for row in self.operands if isinstance(row, ProducedRow)]
        return sorted(rows, key=lambda row: row.op_index)

    @property
    def passed(self) -> bool:
        is_sound = self.status == "ok" and not self.app_faults and not self.checked_nothing
        return is_sound and all(row.passed for row in self.produced)

    @property
    def judged(self) -> list[ProducedRow]:
        """Without the hidden operands of spans, for which the spans' ends stand."""
        return [row for row in self.produced if row.judged_at is None]

    @property
    def checked_nothing(self) -> bool:
        rows = self.produced
        return bool(rows) and all(r.verdict is Verdict.UNCHECKED and not r.judged_at for r in rows)

    @property
    def verdict(self) -> Verdict:
        """The worst of its operands' verdicts."""
        nothing = Verdict.EXACT if self.status == "ok" else Verdict.UNCHECKED
        return max((row.verdict for row in self.judged), key=lambda v: v.rank, default=nothing)

    @property
    def first_difference(self) -> ProducedRow | None:
        return next((row for row in self.produced if row.differs), None)

    @property
    def first_fault(self) -> ProducedRow | None:
        """The earliest of the operands that fail the gate, those that were checked first."""
        failing = (row for row in self.judged if not row.passed)
        return min(failing, key=lambda row: row.verdict is Verdict.UNCHECKED, default=None)


@dataclass(frozen=True)
class Coverage:
    """The output channels of the convolutions and matrix products."""

    channels: int
    constant: int
    """Those that had one value in all the samples."""
    dead: int | None = None
    """If many are constant: how many of those provably no input can move."""


@dataclass(frozen=True)
class ModelInfo:
    name: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Report:
    schema: int = SCHEMA_VERSION
    passed: bool
    require: str
    tolerances: list[str] = field(default_factory=list)
    """As `--tolerance` took them."""
    allow_unchecked: bool = False
    allowed_faults: list[str] = field(default_factory=list)
    samples: int
    seed: int | None
    model: ModelInfo
    graph: str = ""
    """The name of the subgraph that was run."""
    arguments: list[str] = field(default_factory=list)
    """The TARGET and the options that give the same samples again."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)
    """What else a suite asked of the model and did not get: accuracy, a device, a budget."""
    runs: list[Run]
    against: Run | None = None
    """The run that stands in for the reference, itself judged against the reference kernels."""
    coverage: Coverage | None = None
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
        return ((run, row) for run in self.runs for row in run.judged if not row.passed)


@dataclass(frozen=True)
class Unloaded:
    """Among several targets' reports, a target that could not even be loaded."""

    name: str
    message: str

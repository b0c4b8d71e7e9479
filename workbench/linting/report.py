"""The lint report. Field names are the JSON's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from workbench.reports.report import ModelInfo
from workbench.support.errors import Exit

SCHEMA_VERSION = 1

DEVICE_RULES = NNAPI, SUPPORT, FIT = "nnapi", "device-support", "device-fit"
"""The rules that apply only to a device or a budget that the user names."""

Figure = int | float | str | list[int]
"""JSON has no NaN or infinity, so those are the strings "nan", "inf" and "-inf"."""


class Severity(StrEnum):
    """From worst to mildest."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True, kw_only=True)
class Place:
    subgraph: int
    operand: str | None
    """As `--operand` takes it. None for the whole file, and for an operator without an output."""
    op: str | None = None
    op_index: int | None = None


@dataclass(frozen=True, kw_only=True)
class Finding(Place):
    rule: str
    severity: Severity
    message: str
    remedy: str
    figures: Mapping[str, Figure] = field(default_factory=dict)
    device: str | None = None
    """The DEVICE that it is about, if it is about one."""


@dataclass(frozen=True, kw_only=True)
class Unchecked(Place):
    """A rule that applies here but could not be decided."""

    rule: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Eligibility(Place):
    eligible: bool
    reasons: list[str]


@dataclass(frozen=True)
class Partition:
    """Eligible operators that would go to the driver in one piece."""

    subgraph: int
    op_indices: list[int]
    kept: bool
    """By default the delegate keeps only the largest few, and leaves the rest to the CPU."""


@dataclass(frozen=True)
class NnapiReport:
    level: str
    operators: list[Eligibility]
    partitions: list[Partition]


@dataclass(frozen=True, kw_only=True)
class LintReport:
    schema: int = SCHEMA_VERSION
    passed: bool
    """Whether there is no error."""
    model: ModelInfo
    disabled: list[str]
    findings: list[Finding]
    """Errors first, then by rule, then in the order of the graph."""
    unchecked: list[Unchecked]
    nnapi: NnapiReport | None = None

    @property
    def exit_code(self) -> Exit:
        return Exit.PASSED if self.passed else Exit.FINDING

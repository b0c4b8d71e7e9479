"""The lint report. Field names are the JSON's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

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
class OperatorFootprint(Place):
    live_bytes: int
    """The operands and scratch buffers that are alive while it runs."""
    flash_bytes: int
    """The constants that it is the first to read."""
    macs: int


@dataclass(frozen=True)
class LiveOperand:
    subgraph: int
    operand: str | None
    """None for a kernel's scratch buffer."""
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """On TFLite Micro, with its portable kernels."""

    arena_bytes: int
    """As Micro reports it on a 64-bit host."""
    arena_bytes_32: int
    """With pointers of 4 bytes in Micro's own records."""
    planned_bytes: int
    """The part that operands share over time. The rest is records, multipliers and state."""
    flash_bytes: int
    """The size of the file. The kernels' code comes on top."""
    macs: int
    operators: list[OperatorFootprint]
    peak: OperatorFootprint | None
    alive_at_peak: list[LiveOperand]
    caveats: list[str]


@dataclass(frozen=True, kw_only=True)
class NpuEstimate:
    """What Vela makes of the model. It runs nothing."""

    compiler: str
    system: str
    """Vela's system configuration and memory mode."""
    npu_operators: int
    cpu_operators: int
    sram_bytes: int
    cycles: int
    """Of the NPU's part alone."""
    clock_hz: int
    arena_bytes: int
    flash_bytes: int
    """With `arena_bytes`, of the compiled model."""


@dataclass(frozen=True, kw_only=True)
class DeviceReport:
    name: str
    passed: bool = True
    """Whether nothing is known to keep the model from loading, being right and fitting there."""
    oldest_runtime: str | None = None
    """For `tflite`, the first release that is right."""
    faulty_runtimes: list[str] = field(default_factory=list)
    """The later ones that are not."""
    resolver: list[str] | None = None
    """For Micro, the C++ that registers the operators."""
    npu: NpuEstimate | None = None
    nnapi: NnapiReport | None = None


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
    devices: list[DeviceReport] = field(default_factory=list)
    footprint: Footprint | None = None
    max_arena: int | None = None
    max_flash: int | None = None

    @property
    def exit_code(self) -> Exit:
        return Exit.PASSED if self.passed else Exit.FINDING


@dataclass(frozen=True, kw_only=True)
class LintReports:
    """Of several targets."""

    schema: int = SCHEMA_VERSION
    passed: bool
    reports: list[LintReport]
    unreadable: list[str]
    """The error of each target that could not be read."""

    @classmethod
    def of(cls, reports: list[LintReport], unreadable: list[str]) -> Self:
        passed = not unreadable and all(report.passed for report in reports)
        return cls(passed=passed, reports=reports, unreadable=unreadable)

    @property
    def exit_code(self) -> Exit:
        return Exit.BAD_INPUT if self.unreadable else Exit.PASSED if self.passed else Exit.FINDING

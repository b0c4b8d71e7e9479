"""What `bisect` found. Field names are the JSON's."""

from dataclasses import dataclass, field
from typing import Literal

from workbench import __version__
from workbench.reports.report import ModelInfo

Status = Literal["wrong", "sound", "undecided", "waiting"]


@dataclass(frozen=True)
class Stretch:
    """The operators between two cuts, judged on what the runtime gave at the first."""

    first: int
    last: int
    status: Status
    reason: str
    operand: str | None = None
    cause: str | None = None


@dataclass(frozen=True, kw_only=True)
class Bisection:
    schema: int = 1
    version: str = __version__
    status: Status
    passed: bool
    model: ModelInfo
    runtime: str
    operators: int
    samples: int
    runs: int
    """How many models the runtime was given, the untouched one included."""
    op_index: int | None = None
    op: str | None = None
    wrong_alone: bool | None = None
    """Whether that operator is also wrong as a model of its own; None if that was not run."""
    stretches: list[Stretch] = field(default_factory=list)
    next_folder: str | None = None
    """While `waiting`: the folder with the model to run by hand."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def culprit(self) -> Stretch | None:
        """The stretch that is the operator `op_index` alone."""
        return next((s for s in self.stretches if s.first == s.last == self.op_index), None)

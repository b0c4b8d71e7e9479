"""What a judge concludes about one operand."""

from dataclasses import dataclass, field

from kernels_ref.arithmetic import Arithmetic
from workbench.reports.report import NEAR_TIE, Verdict


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    fits: list[Arithmetic] = field(default_factory=list)
    reason: str | None = None
    cause: str | None = None
    fault: str | None = None
    """The name of a fault that is known, and so does not make it `unexplained`."""
    other_arithmetic: bool = False
    """A float operand is `within` its bound, but not by the arithmetic that it is compared with."""


TOLERATED = Ruling(Verdict.WITHIN, reason="no rule fits, but it is inside the tolerance")
NEXT_TO_TIES = Ruling(
    Verdict.WITHIN,
    [Arithmetic(NEAR_TIE)],
    "no rule fits, but it is correctly rounded except within 1/64 step of a tie",
)

"""What a proof says."""

from dataclasses import dataclass
from enum import StrEnum


class Method(StrEnum):
    THRESHOLDS = "thresholds"
    """Every rule is monotone, and they agree on both sides of each step of the output."""
    EXHAUSTIVE = "exhaustive"
    """The rules agree on every combination of values that can reach one output element."""
    POSITIONS = "positions"
    """The rules copy the same element to each place."""
    ONE_RULE = "one rule"
    """It rounds, and only one way of doing so is known."""
    NO_ROUNDING = "no rounding"


@dataclass(frozen=True, kw_only=True)
class OperatorProof:
    subgraph: int
    op_index: int
    op: str
    operand: str | None
    """Its first output."""
    proved: bool
    reason: str | None = None
    """Why it is not proved."""
    method: Method | None = None
    rules: tuple[str, ...] = ()
    """The rules that were shown to agree."""
    margin: float | None = None
    """How near to a tie an ideal value can come, in steps. None if that was not worked out."""


@dataclass(frozen=True)
class Proof:
    operators: tuple[OperatorProof, ...]

    @property
    def unproved(self) -> list[OperatorProof]:
        return [operator for operator in self.operators if not operator.proved]

    @property
    def proved(self) -> bool:
        return not self.unproved

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(rule for operator in self.operators for rule in operator.rules))

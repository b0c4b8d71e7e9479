"""What counts as a pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from flatbuf.errors import InputError
from flatbuf.model import Tensor
from workbench.judging.android import Limits, android_limits

Requirement = Literal["exact", "explained"]


@dataclass(frozen=True)
class Tolerance:
    steps: float = 0.0
    """For an integer operand."""
    share: float = 0.0
    """For a float operand, as a fraction of its largest value."""
    android: Limits | None = None


@dataclass(frozen=True, kw_only=True)
class Gate:
    require: Requirement = "explained"
    allow_unchecked: bool = False
    tolerances: Sequence[str] = ()
    """As `--tolerance` takes them: "2", "0.5%", "CONV_2D=3", "OPERAND=1" or "android"."""
    allow_faults: Sequence[str] = ()
    """The known faults that pass, by the names that a report gives them, such as "wrap32"."""

    def __post_init__(self) -> None:
        for name in ("tolerances", "allow_faults"):
            if isinstance(getattr(self, name), str):  # Or "25" would be read as "2" and "5".
                object.__setattr__(self, name, [getattr(self, name)])
        if self.require not in ("exact", "explained"):
            raise InputError(f'"require" is exact or explained, not "{self.require}".')
        for text in self.tolerances:
            if text != "android":
                _amount(text)

    @property
    def subjects(self) -> list[str]:
        """The operators and operands that the tolerances name."""
        return [text.rpartition("=")[0] for text in self.tolerances if "=" in text]

    def accepts(self, verdict: str, is_float: bool) -> bool:
        if verdict == "unchecked":
            return self.allow_unchecked
        if self.require == "exact":
            return verdict == "exact" or (verdict == "within" and is_float)
        return verdict != "unexplained"

    def tolerance(self, code: str, operand: str, tensor: Tensor | None = None) -> Tolerance:
        """An operand's own setting beats its operator's, which beats the overall one."""
        amounts: dict[bool, float] = {}
        for subject in ("", code, operand):
            for text in self.tolerances:
                if text != "android" and text.rpartition("=")[0] == subject:
                    amounts[text.endswith("%")] = _amount(text)
        if tensor and "android" in self.tolerances and tensor.dtype.is_float not in amounts:
            return Tolerance(android=android_limits(code, tensor))
        return Tolerance(amounts.get(False, 0.0), amounts.get(True, 0.0) / 100)


def _amount(text: str) -> float:
    try:
        amount = float(text.rpartition("=")[2].removesuffix("%"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise InputError(
            f'"{text}" is not a tolerance. Give steps (2), a share of a float operand\'s peak '
            "(0.5%), either for one operator or operand (CONV_2D=2), or the preset: android."
        )
    return amount

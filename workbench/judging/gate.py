"""What counts as a pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from flatbuf.errors import InputError

Requirement = Literal["exact", "explained"]

# The steps that Android's compatibility tests allow a driver on random graphs.
_ANDROID_DEFAULT = 2
_MOVES = """BATCH_TO_SPACE_ND CONCATENATION DEPTH_TO_SPACE EXPAND_DIMS GATHER MIRROR_PAD PACK PAD
    PADV2 RESHAPE SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE
    TRANSPOSE UNPACK"""
_SUMS = """AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED L2_POOL_2D MAX_POOL_2D SOFTMAX
    TRANSPOSE_CONV"""
_ANDROID = dict.fromkeys(_MOVES.split(), 1) | dict.fromkeys(_SUMS.split(), 10)


@dataclass(frozen=True)
class Tolerance:
    steps: float = 0.0
    """For an integer operand."""
    share: float = 0.0
    """For a float operand, as a fraction of its largest value."""


@dataclass(frozen=True, kw_only=True)
class Gate:
    require: Requirement = "explained"
    allow_unchecked: bool = False
    tolerances: Sequence[str] = ()
    """As `--tolerance` takes them: "2", "0.5%", "CONV_2D=3", "OPERAND=1" or "android"."""

    def __post_init__(self) -> None:
        if isinstance(self.tolerances, str):  # Or "25" would be read as "2" and "5".
            object.__setattr__(self, "tolerances", [self.tolerances])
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

    def tolerance(self, code: str, operand: str) -> Tolerance:
        """An operand's own setting beats its operator's, which beats the overall one."""
        amounts: dict[bool, float] = {}
        if "android" in self.tolerances:
            amounts[False] = _ANDROID.get(code, _ANDROID_DEFAULT)
        for subject in ("", code, operand):
            for text in self.tolerances:
                if text != "android" and text.rpartition("=")[0] == subject:
                    amounts[text.endswith("%")] = _amount(text)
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

"""The user's limits on the arena and the flash."""

from collections.abc import Iterator
from dataclasses import dataclass

from flatbuf.errors import InputError
from workbench.linting.report import FIT, Finding, Footprint, Severity

_SMALLER_ARENA = (
    "Shrink what is alive at the peak: a smaller input, fewer channels, an earlier stride, or "
    "int8 in place of int16 or float."
)
_SMALLER_FLASH = "Quantize more of the weights or with fewer bits, or narrow the largest layers."


@dataclass(frozen=True)
class Budget:
    arena: int | None = None
    flash: int | None = None

    def __post_init__(self) -> None:
        for name, limit in (("arena", self.arena), ("flash", self.flash)):
            if limit is not None and limit <= 0:
                raise InputError(f"The budget for the {name} must be above 0 bytes, not {limit}.")

    def findings(self, size: Footprint, device: str | None = None) -> Iterator[Finding]:
        for what, needed, limit, remedy in (
            ("arena", size.arena_bytes, self.arena, _SMALLER_ARENA),
            ("flash", size.flash_bytes, self.flash, _SMALLER_FLASH),
        ):
            if limit is not None and needed > limit:
                yield Finding(
                    subgraph=0,
                    operand=None,
                    rule=FIT,
                    severity=Severity.ERROR,
                    message=f"needs {needed:,} bytes of {what}, {needed - limit:,} over the "
                    f"budget of {limit:,}",
                    remedy=remedy,
                    figures={f"{what}_bytes": needed, "limit": limit},
                    device=device,
                )

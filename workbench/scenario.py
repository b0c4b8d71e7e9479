"""How a target is run: on which samples, through which signature, at which size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Fillers = Literal["auto", "tflchef"]
Progress = Callable[[int, int], None]
"""Told how much work is done, and of how much."""

DEFAULT_SAMPLES = 8
DEFAULT_TIMEOUT = 300.0
"""Seconds that a runtime may take over one answer."""
LITERT_PATHS = ("litert", "litert-builtin", "litert-ref")


@dataclass(frozen=True, kw_only=True)
class Scenario:
    samples: int | None = None
    """How many. By default 8 generated ones, or all of `inputs`."""
    seed: int = 0
    inputs: "Sequence[str | PathLike[str]] | Mapping[str, ArrayLike]" = ()
    """Files, as `--input` takes them, or arrays by input name."""
    image_scale: str | None = None
    sequence: bool = False
    """Carry state from one sample to the next."""
    signature: str | None = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """New shapes by input name. The name "" stands for a model's only input."""
    fillers: Fillers = "auto"

    def as_arguments(self) -> list[str]:
        """The options that ask for this on the command line. Arrays cannot be spelled there."""
        files = [] if isinstance(self.inputs, Mapping) else self.inputs
        options = [
            ("samples", self.samples),
            ("seed", self.seed or None),
            *(("input", file) for file in files),
            ("image-scale", self.image_scale),
            ("signature", self.signature),
            *(
                ("shape", f"{name}={','.join(map(str, shape))}".removeprefix("="))
                for name, shape in self.shapes.items()
            ),
            ("fillers", None if self.fillers == "auto" else self.fillers),
        ]
        spelled = [f"--{name}={value}" for name, value in options if value is not None]
        return spelled + ["--sequence"] * self.sequence

"""How a target is run: on which samples, through which signature, at which size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal

from flatbuf.errors import InputError
from workbench.support.plugin_loading import loaded

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

FilePath = str | PathLike[str]
Fillers = Literal["auto", "tflchef"]
Draw = Literal["uniform", "varied"]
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
    draw: Draw = "uniform"
    """How samples are generated. "varied" gives them structure, which moves more channels."""
    inputs: "FilePath | Sequence[FilePath] | Mapping[str, ArrayLike] | NDArray[Any]" = ()
    """Files, as `--input` takes them, arrays by input name, or the array for the only input."""
    image_scale: str | None = None
    """What pixels stand for: "LOW..HIGH", "imagenet" or "bytes"."""
    resize_images: bool = False
    sequence: bool = False
    """Carry state from one sample to the next."""
    signature: str | None = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """New shapes by input name. The name "" stands for a model's only input."""
    fillers: Fillers = "auto"

    def __post_init__(self) -> None:
        if self.samples is not None and self.samples < 1:
            raise InputError(f"The number of samples must be at least 1, not {self.samples}.")
        if self.seed < 0:
            raise InputError(f"The seed must be at least 0, not {self.seed}.")
        if self.draw not in ("uniform", "varied"):
            raise InputError(f'"draw" is uniform or varied, not "{self.draw}".')
        if any(size < 1 for shape in self.shapes.values() for size in shape):
            raise InputError(f"The sizes in a shape must be at least 1: {dict(self.shapes)}.")
        if hasattr(self.inputs, "__array__"):
            object.__setattr__(self, "inputs", {"": self.inputs})
        elif isinstance(self.inputs, Sequence) and not all(
            isinstance(path, str | PathLike) for path in self.inputs
        ):
            raise InputError('Give several arrays by name, as in inputs={"x": x, "y": y}.')

    @property
    def files(self) -> list[str]:
        if isinstance(self.inputs, str | PathLike):
            return [fspath(self.inputs)]
        return [] if isinstance(self.inputs, Mapping) else [fspath(path) for path in self.inputs]

    def as_arguments(self) -> list[str]:
        """The options that ask for this on the command line. Arrays cannot be spelled there."""
        options = [
            ("samples", self.samples),
            ("seed", self.seed or None),
            ("draw", None if self.draw == "uniform" else self.draw),
            *(("input", file) for file in self.files),
            ("image-scale", self.image_scale),
            ("signature", self.signature),
            *(
                ("shape", f"{name}={','.join(map(str, shape))}".removeprefix("="))
                for name, shape in self.shapes.items()
            ),
            ("fillers", None if self.fillers == "auto" else self.fillers),
        ]
        spelled = [f"--{name}={value}" for name, value in options if value is not None]
        spelled += ["--resize-images"] * self.resize_images + ["--sequence"] * self.sequence
        return spelled + loaded.as_arguments()

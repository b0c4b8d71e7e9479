"""A suite's settings, from workbench.toml or the [tool.workbench] table of pyproject.toml."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from workbench.commands.suite.demands import Demands
from workbench.inputs.library import named_recipe
from workbench.inputs.runtime_name import RuntimeName
from workbench.inputs.scenario import LITERT_PATHS, Draw, Fillers, Scenario
from workbench.judging.gate import Gate, Requirement
from workbench.support.documents import check_version, decode, parse_file
from workbench.support.errors import InputError
from workbench.support.plugin_loading import load_file

SCHEMA_VERSION = 1
FILE_NAMES = ("workbench.toml", "pyproject.toml")

_MAX_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The fields of `Scenario`, `Gate` and `Demands`, and the runtimes. None changes nothing."""

    runtimes: list[str] | None = None
    samples: int | None = None
    seed: int | None = None
    draw: Draw | None = None
    inputs: list[str] | None = None
    image_scale: str | None = None
    resize_images: bool | None = None
    sequence: bool | None = None
    signature: str | None = None
    shapes: dict[str, list[int]] | None = None
    fillers: Fillers | None = None
    require: Requirement | None = None
    allow_unchecked: bool | None = None
    allow_faults: list[str] | None = None
    tolerances: list[str] | None = None
    labels: str | None = None
    classes: str | None = None
    scores: str | None = None
    float_model: str | None = None
    min_top1: int | float | None = None
    min_agreement: int | float | None = None
    min_snr: int | float | None = None
    devices: list[str] | None = None
    max_arena: int | None = None
    max_flash: int | None = None

    def over(self, other: "Settings") -> "Settings":
        return Settings(**other._given(Settings) | self._given(Settings))

    @property
    def runtime_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.runtimes or LITERT_PATHS))

    @property
    def scenario(self) -> Scenario:
        return Scenario(**self._given(Scenario))

    @property
    def gate(self) -> Gate:
        return Gate(**self._given(Gate))

    @property
    def demands(self) -> Demands:
        return Demands(**self._given(Demands))

    def rebased(self, folder: Path) -> Self:
        """With its paths, which start from `folder`, made to start from the current folder."""
        return replace(
            self,
            inputs=self.inputs and [_rebased_input(text, folder) for text in self.inputs],
            runtimes=self.runtimes and [_rebased_runtime(name, folder) for name in self.runtimes],
            labels=self.labels and _rebased(self.labels, folder),
            classes=self.classes and _rebased(self.classes, folder),
            float_model=self.float_model and _rebased_target(self.float_model, folder),
        )

    def _given(self, kind: Any) -> dict[str, Any]:
        values = {known.name: getattr(self, known.name) for known in fields(kind)}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Override(Settings):
    targets: list[str]


@dataclass(frozen=True, kw_only=True)
class _Document(Settings):
    schema: int = SCHEMA_VERSION
    plugins: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)


@dataclass(frozen=True)
class Config:
    path: Path = Path(FILE_NAMES[0])
    """Its patterns start from this file's folder."""
    targets: list[str] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    overrides: list[Override] = field(default_factory=list)


def find_config(folder: Path = Path()) -> Config:
    """The first of the folder's files that configures a suite, or else the defaults."""
    for path in (folder / name for name in FILE_NAMES):
        if path.exists() and (table := _table(path)) is not None:
            return _decode(table, path)
    return Config()


def read_config(path: Path) -> Config:
    if (table := _table(path)) is None:
        raise InputError(f"{path}: it has no [tool.workbench] table.")
    return _decode(table, path)


def _table(path: Path) -> Any:
    document = parse_file(path, "configuration", limit=_MAX_BYTES, is_toml=True)
    if path.name.lower() != "pyproject.toml":
        return document
    tools = document.get("tool")
    return tools.get("workbench") if isinstance(tools, dict) else None


def _decode(table: Any, path: Path) -> Config:
    version = table.get("schema", 1) if isinstance(table, dict) else 1
    check_version(version, SCHEMA_VERSION, path, "configuration")
    document = decode(_Document, table, path, strict=True)
    for plugin in document.plugins:  # Now, since the settings may name what they add.
        load_file(path.parent / plugin)
    _check(document, f"{path}:")
    if table.get("targets") == []:  # Or the shipped recipes would pass in place of the user's.
        raise InputError(f"{path}: targets is empty. Name one, or leave the line out.")
    for number, override in enumerate(document.overrides):
        _check(override, f"{path}: overrides[{number}]:")
    overrides = [override.rebased(path.parent) for override in document.overrides]
    return Config(path, document.targets, document.rebased(path.parent), overrides)


def _check(settings: Settings, place: str) -> None:
    if settings.runtimes == []:
        raise InputError(f"{place} runtimes is empty. Name one, or leave the line out.")
    try:
        _ = settings.scenario, settings.gate, settings.demands
    except InputError as error:
        raise InputError(f"{place} {error}") from None


def _rebased_input(text: str, folder: Path) -> str:
    """`text` is PATH or NAME=PATH."""
    name, mark, path = ("", "", text) if (folder / text).exists() else text.rpartition("=")
    return f"{name}{mark}{_rebased(path, folder)}"


def _rebased_runtime(name: str, folder: Path) -> str:
    return str(RuntimeName.parse(name).rebased(folder))


def _rebased_target(spelling: str, folder: Path) -> str:
    is_name = not (folder / spelling).is_file() and named_recipe(spelling)
    return spelling if is_name else _rebased(spelling, folder)


def _rebased(path: str, folder: Path) -> str:
    return path if folder == Path() or path.startswith("~") else str(folder / path)

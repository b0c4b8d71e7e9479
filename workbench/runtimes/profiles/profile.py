"""The profile format: what a probe learnt of one runtime."""

import json
from dataclasses import asdict, dataclass, field, replace
from os.path import expanduser
from pathlib import Path
from typing import Any, NamedTuple

from flatbuf.errors import InputError, did_you_mean
from kernels_ref.arithmetic import VECTOR_WIDTHS, Arithmetic
from kernels_ref.registry import kernels
from kernels_ref.rounding import BASELINE
from workbench.support.documents import decode, read_document

SCHEMA = 1
SHIPPED_FOLDER = Path(__file__).with_name("data")
_SIZE_LIMIT = 8 << 20


class OperatorClass(NamedTuple):
    """All that a runtime's choice of arithmetic is known to depend on."""

    operator: str
    types: str
    traits: tuple[str, ...]
    """The shape class. It is empty for the operator's general case."""

    @property
    def label(self) -> str:
        return f"{self.types}; {', '.join(self.traits)}" if self.traits else self.types

    def __str__(self) -> str:
        return f"{self.operator} ({self.label})"


@dataclass(frozen=True)
class Entry:
    operator: str
    types: str
    traits: list[str] = field(default_factory=list)
    fits: list[Arithmetic] = field(default_factory=list)
    """Whatever reproduced every element. The first predicts; no probe told the others from it."""
    elements: int = 0
    rivals: dict[str, int] = field(default_factory=dict)
    """For each other rule, the elements that it got wrong."""
    failure: str | None = None
    """What the runtime said when it refused a probe or crashed on it."""

    @property
    def op_class(self) -> OperatorClass:
        return OperatorClass(self.operator, self.types, tuple(self.traits))

    @property
    def closest(self) -> Arithmetic:
        """The rule that fits or, failing that, the one that was wrong least often."""
        if self.fits:
            return self.fits[0]
        return Arithmetic(min(self.rivals, key=self.rivals.__getitem__, default=BASELINE))


@dataclass(frozen=True, kw_only=True)
class Profile:
    schema: int = SCHEMA
    runtime: str
    version: str
    machine: str
    details: dict[str, str] = field(default_factory=dict)
    entries: list[Entry]


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED_FOLDER.glob("*.json"))


def load_profile(name: str) -> Profile:
    """`name` is a shipped profile's, or else a path."""
    names = shipped_names()
    path = SHIPPED_FOLDER / f"{name}.json" if name in names else Path(expanduser(name))  # noqa: PTH111
    if name not in names and not path.suffix and not _is_there(path):
        hint = did_you_mean(name, names) or f"The shipped ones are {', '.join(names)}."
        raise InputError(f'There is no profile "{name}". {hint} `workbench probe` makes others.')
    document = read_document(path, "profile", schema=SCHEMA, limit=_SIZE_LIMIT)
    profile = decode(Profile, document, path, strict=True)
    seen: set[OperatorClass] = set()
    for index, entry in enumerate(profile.entries):
        if problem := "repeats an earlier entry." if entry.op_class in seen else _problem(entry):
            raise InputError(f"{path}: entries[{index}] {problem}")
        seen.add(entry.op_class)
        # A plugin's rule that lost must not make the profile need that plugin.
        known = _rules(entry.operator)
        rivals = {rule: n for rule, n in entry.rivals.items() if rule in known}
        profile.entries[index] = replace(entry, rivals=rivals)
    return profile


def profile_text(profile: Profile) -> str:
    """JSON with an entry to a line, so that two profiles can be compared with `diff`."""
    head = {key: value for key, value in asdict(profile).items() if key != "entries"}
    lines = ",\n".join(json.dumps(_record(entry)) for entry in profile.entries)
    return f'{json.dumps(head)[:-1]}, "entries": [\n{lines}\n]}}\n'


def _record(entry: Entry) -> dict[str, Any]:
    fits = [asdict(fit) if fit.leftover else {"rule": fit.rule} for fit in entry.fits]
    return {key: value for key, value in (asdict(entry) | {"fits": fits}).items() if value}


def _is_there(path: Path) -> bool:
    try:
        return path.exists() and not path.is_dir()
    except OSError:
        return False


def _rules(operator: str) -> set[str]:
    return {BASELINE, *(rule for kernel in kernels()[operator] for rule in kernel.rules)}


def _problem(entry: Entry) -> str | None:
    if entry.operator not in kernels():
        hint = did_you_mean(entry.operator, kernels()) or "Probe the runtime again."
        return f'is for "{entry.operator}", which has no reference kernel. {hint}'
    known = _rules(entry.operator)
    leftovers = (fit.leftover for fit in entry.fits if fit.leftover is not None)
    for rule in (*(fit.rule for fit in entry.fits), *leftovers):
        if rule not in known:
            hint = did_you_mean(rule, known) or f"Its rules are {', '.join(sorted(known))}."
            return f'names the rule "{rule}", which {entry.operator} does not have. {hint}'
    if any(fit.leftover and fit.width not in VECTOR_WIDTHS for fit in entry.fits):
        return f'has a "leftover", so its "width" must be one of {list(VECTOR_WIDTHS)}.'
    return None

"""From labels as they are written, numbers or names, to the model's classes."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from flatbuf.errors import did_you_mean
from workbench.accuracy.labels.table import Entry, text_rows
from workbench.inputs.samples.cells import is_number
from workbench.support.errors import InputError
from workbench.support.text import count, listed, shorten

_GIVE_NAMES = "Give --classes FILE, with one name a line in the order of the model's scores."


def read_class_names(path: Path, classes: int) -> list[str]:
    names = [", ".join(cells) for _, cells in text_rows(path)]
    if len(names) != classes:
        raise InputError(f"{path}: it names {len(names):,} classes, but the model has {classes:,}.")
    # Teachable Machine and others write each name behind its number.
    numbered = [name.partition(" ") for name in names]
    if all(first.rstrip(":,") == str(at) and rest for at, (first, _, rest) in enumerate(numbered)):
        return [rest.strip() for _, _, rest in numbered]
    return names


def classes_of(
    entries: Sequence[Entry], classes: int, names: Sequence[str] | None
) -> tuple[list[int], list[str]]:
    """Each entry's class, and notes on what was assumed."""
    numeric = sum(is_number(entry.label) for entry in entries)
    is_listed = names and {_key(e.label) for e in entries} <= set(map(_key, names))
    if 2 * numeric >= len(entries) and not is_listed:
        return [_number(entry, classes) for entry in entries], []
    notes = []
    if names is None:
        names = _sorted_names(entries, classes)
        notes.append(
            f"The classes were numbered in sorted order, as Keras and torchvision do: "
            f"{listed(names)}. For another order, give --classes."
        )
    exact = {name: at for at, name in reversed(list(enumerate(names)))}
    loose = {_key(name): at for name, at in exact.items()}
    for entry in entries:
        if _key(entry.label) not in loose:
            hint = did_you_mean(entry.label, names) or f"They are {listed(names)}."
            raise InputError(f"{entry.place}: {_shown(entry)} is not one of the classes. {hint}")
    return [exact.get(entry.label, loose[_key(entry.label)]) for entry in entries], notes


def _sorted_names(entries: Sequence[Entry], classes: int) -> list[str]:
    spellings = Counter(entry.label for entry in entries)
    names = sorted(spellings)
    if len(names) > classes:  # "Up" and "up" are one class, under its usual spelling.
        names = sorted({_key(name): name for name, _ in spellings.most_common()[::-1]}.values())
    if len(names) != classes:
        raise InputError(
            f"{entries[0].place}: the labels are {count(len(names), 'different name')}, "
            f"{listed(names)}, but the model has {classes:,} classes. {_GIVE_NAMES}"
        )
    return names


def _number(entry: Entry, classes: int) -> int:
    value = float(entry.label.replace(",", ".")) if is_number(entry.label) else 0.5
    if not value.is_integer():
        raise InputError(f"{entry.place}: {_shown(entry)} is not a class, which is a whole number.")
    if not 0 <= value < classes:
        hint = " If the labels count from 1, subtract 1 from each." * (value == classes)
        raise InputError(
            f"{entry.place}: the class {value:.10g} is out of range: the model has {classes:,} "
            f"classes, 0 to {classes - 1:,}.{hint}"
        )
    return int(value)


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def _shown(entry: Entry) -> str:
    return f'"{shorten(entry.label, 40)}"'

"""One class for each sample: in order, by the name of its file, or by its folder."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from os.path import abspath
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array
from workbench.accuracy.labels.names import classes_of, read_class_names
from workbench.accuracy.labels.table import Entry, read_entries, stem_of
from workbench.inputs.samples.base import Samples
from workbench.inputs.samples.file_names import is_hidden
from workbench.inputs.samples.stored import StoredArray, head_of, in_memory, open_npy
from workbench.inputs.scenario import FilePath, Scenario
from workbench.support.errors import InputError
from workbench.support.text import count, dimensions

LabelsLike = FilePath | ArrayLike
"""A text, CSV or .npy file, the folder that holds the class folders, or the classes themselves."""


@dataclass(frozen=True, eq=False)
class Labels:
    classes: Array
    notes: list[str] = field(default_factory=list)


def read_labels(
    source: LabelsLike, samples: Samples, classes: int, class_names: FilePath | None = None
) -> Labels:
    """For a model with this many classes. Raises `InputError` unless each sample gets one."""
    name = str(source) if isinstance(source, str | PathLike) else "labels"
    if samples.seed is not None:
        raise InputError(f"{name}: labels need the samples that they are for. Add --input.")
    names = read_class_names(Path(class_names), classes) if class_names else None
    files = files_of(samples)
    if not isinstance(source, str | PathLike):
        entries = _from_array(in_memory(name, source), classes)
    elif (path := Path(name)).is_dir():
        return _from_folders(path, files, classes, names)
    elif head_of(path).startswith(b"\x93NUMPY"):
        entries = _from_array(open_npy(path), classes)
    else:
        entries = read_entries(path, classes, set(map(stem_of, files)))
    notes = []
    stems = {stem_of(entry.file) for entry in entries if entry.file}
    if stems and (len(set(files)) > 1 or (files and stem_of(files[0]) in stems)):
        chosen = _by_file(name, entries, files)
    else:
        _check_count(name, len(entries), samples, classes)
        chosen = list(range(samples.count))
        if stems:
            notes.append(f"The samples are not separate files, so {name} was read in order.")
        elif len(set(files)) > 1:
            first = ", ".join(Path(file).name for file in list(dict.fromkeys(files))[:3])
            notes.append(f"The labels were matched in order to the files {first}, ...")
    numbers, assumed = classes_of(entries, classes, names)
    return Labels(np.array(numbers, np.int64)[chosen], notes + assumed)


def files_of(samples: Samples) -> list[str]:
    """The file that each sample came from; empty if they came from none."""
    return [source.partition(', array "')[0] for source in samples.sources() or ()]


def class_folders(scenario: Scenario, samples: Samples) -> Path | None:
    """The scenario's one folder, if its subfolders hold all of the samples' files."""
    if len(scenario.files) != 1 or not (root := Path(scenario.files[0])).is_dir():
        return None
    files = files_of(samples)
    return root if files and all(root in Path(file).parent.parents for file in files) else None


def implied_labels(
    scenario: Scenario, samples: Samples, classes: FilePath | None, min_top1: float | None
) -> Path | None:
    """Beside another model, subfolders are classes only if an option needs labels."""
    return class_folders(scenario, samples) if classes or min_top1 is not None else None


def _from_array(stored: StoredArray, classes: int) -> list[Entry]:
    values = stored.elements(0, int(np.prod(stored.shape))).reshape(stored.shape)
    if values.ndim > 1 and values.shape[-1] == classes and values.dtype.kind in "biuf":
        rows = values.reshape(-1, classes)
        if ((rows == 1).sum(1) == 1).all() and ((rows != 0).sum(1) == 1).all():
            values = rows.argmax(1)
    if values.squeeze().ndim > 1:
        raise InputError(
            f"{stored.source}: its shape is {dimensions(stored.shape)}. Labels are one class for "
            f"each sample, or one-hot rows of the model's {classes:,} classes."
        )
    words = (values.astype(int) if values.dtype.kind == "b" else values).astype(str).ravel()
    return [Entry(f"{stored.source}[{at}]", word) for at, word in enumerate(words.tolist())]


def _from_folders(
    root: Path, files: Sequence[str], classes: int, names: list[str] | None
) -> Labels:
    top = Path(abspath(root))  # noqa: PTH100
    inside = [Path(abspath(file)) for file in files]  # noqa: PTH100
    for file in inside or [top]:
        if top not in file.parent.parents:
            which = f"{file} is not" if inside else "the samples are not files"
            raise InputError(f"{root}: labels come from its class folders, but {which} in one.")
    folders = [at.name for at in top.iterdir() if at.is_dir() and not is_hidden(Path(at.name))]
    # Every folder counts, or the first few samples would be numbered otherwise than all.
    numbers, notes = classes_of([Entry(str(root / at), at) for at in folders], classes, names)
    number_of = dict(zip(folders, numbers, strict=True))
    return Labels(np.array([number_of[file.relative_to(top).parts[0]] for file in inside]), notes)


def _by_file(name: str, entries: Sequence[Entry], files: Sequence[str]) -> list[int]:
    """For each file, the entry whose name shares most of its path."""
    by_stem = defaultdict(list)
    for at, entry in enumerate(entries):
        by_stem[stem_of(entry.file or "")].append(at)
    chosen = []
    for file in files:
        fits = {at: _shared(entries[at].file or "", file) for at in by_stem[stem_of(file)]}
        if not fits:
            raise InputError(f"{name}: it has no label for the sample {file}.")
        first, *others = (at for at in fits if fits[at] == max(fits.values()))
        for other in (entries[at] for at in others):
            if other.label != entries[first].label:
                raise InputError(
                    f"{other.place}: {file} has another class at {entries[first].place}."
                )
        chosen.append(first)
    return chosen


def _shared(written: str, file: str) -> tuple[int, bool]:
    """How many folders two paths have in common at their ends, and whether their suffixes agree."""
    a, b = (PurePosixPath(text.replace("\\", "/").casefold()) for text in (written, file))
    same = [x == y for x, y in zip(a.parts[-2::-1], b.parts[-2::-1], strict=False)]
    return [*same, False].index(False), a.suffix == b.suffix


def _check_count(name: str, labels: int, samples: Samples, classes: int) -> None:
    given = samples.given or samples.count
    if labels in (samples.count, given):
        return
    hint = "Give one class for each sample."
    if labels == classes:
        hint = "If these are the names of the model's classes, give the file as --classes."
    elif labels == given + 1:
        hint = 'If the first line is a header, make it "label".'
    raise InputError(
        f"{name}: it has {count(labels, 'label')}, but there are {count(given, 'sample')}. {hint}"
    )

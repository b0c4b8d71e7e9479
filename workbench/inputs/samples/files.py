"""The user's own samples: from `--input` arguments to the files that feed each input."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from os.path import expanduser, lexists
from pathlib import Path
from types import MappingProxyType

from numpy.typing import ArrayLike

from flatbuf.errors import did_you_mean
from flatbuf.model import Graph
from workbench.inputs.samples.base import Samples
from workbench.inputs.samples.delimited import TEXT_SUFFIXES, Spool, open_csv
from workbench.inputs.samples.feed import FedSamples, Feed
from workbench.inputs.samples.file_names import is_hidden, natural_order, plain_name
from workbench.inputs.samples.header import read_header
from workbench.inputs.samples.images import IMAGE_SUFFIXES, open_image
from workbench.inputs.samples.npz import member_name
from workbench.inputs.samples.stored import (
    KEYED_SUFFIXES,
    RAW_SUFFIXES,
    StoredArray,
    head_of,
    in_memory,
    open_keyed,
    open_npy,
    open_raw,
    reading,
)
from workbench.support.errors import InputError
from workbench.support.text import listed

_KINDS = {
    ".npy": "array",
    **dict.fromkeys(KEYED_SUFFIXES, "keyed"),
    **dict.fromkeys(RAW_SUFFIXES, "raw"),
    **dict.fromkeys(TEXT_SUFFIXES, "CSV"),
    **dict.fromkeys(IMAGE_SUFFIXES, "image"),
}
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
_FORMATS = ".npy, .npz, .safetensors, raw .bin, .csv or images"


def load_samples(
    graph: Graph,
    paths: Sequence[str | PathLike[str]],
    *,
    image_scale: str | None = None,
    resize_images: bool = False,
    aliases: Mapping[str, int] = MappingProxyType({}),
    limit: int | None = None,
) -> Samples:
    """Each path is a file, a folder or a pattern, with `NAME=` before it to say which input.

    `aliases` gives further names for inputs, by tensor index; `limit` keeps the first samples.
    """
    finder = _Finder(graph, aliases, image_scale, resize_images)
    for path in paths:
        finder.add(fspath(path))
    return FedSamples(finder.feeds(), limit, finder.notes)


def samples_from_arrays(
    graph: Graph,
    arrays: Mapping[str, ArrayLike],
    *,
    aliases: Mapping[str, int] = MappingProxyType({}),
    limit: int | None = None,
) -> Samples:
    """Arrays by input name, checked and converted as those of an .npz file are."""
    finder = _Finder(graph, aliases, None, False)
    finder.add_keyed("inputs", {key: in_memory(f'inputs["{key}"]', arrays[key]) for key in arrays})
    return FedSamples(finder.feeds(), limit)


class _Finder:
    def __init__(
        self, graph: Graph, aliases: Mapping[str, int], image_scale: str | None, resize: bool
    ) -> None:
        if not graph.inputs:
            raise InputError("This model has no inputs, so it cannot take --input.")
        self._graph, self._image_scale, self._resize = graph, image_scale, resize
        keys = {graph.keys[index]: index for index in graph.inputs}
        # An operand's own name wins over an alias, or `run --all` files would be misread.
        taken = set(graph.keys)
        self._names = keys | {
            n: i for n, i in aliases.items() if i in graph.inputs and n not in taken
        }
        self._parts: dict[int, list[StoredArray]] = {index: [] for index in graph.inputs}
        self._unused: dict[str, list[str]] = {}
        self._spool = Spool()
        self.notes: list[str] = []

    def add(self, argument: str) -> None:
        index, path = self._split(argument)
        with reading(path):
            is_file = path.is_file()
        if is_file:
            self._add_file(path, index)
            return
        files = self._files_of(path)
        by_stem = {plain_name(name): at for name, at in self._names.items()}
        named = [
            file for file in files if plain_name(file.stem) in by_stem and _kind(file) != "keyed"
        ]
        if named and index is None and (len(self._parts) > 1 or path.is_dir()):
            for file in named:
                self._add_file(file, by_stem[plain_name(file.stem)])
            self._note_skipped(path, [file for file in files if file not in named])
            return
        if len(kinds := {_kind(file): file.suffix for file in files}) > 1:
            raise InputError(
                f"{path}: it mixes {' and '.join(kinds.values())} files. "
                f'Choose one kind with a pattern, such as "{files[0].parent}/*{files[0].suffix}".'
            )
        for file in files:
            self._add_file(file, index)

    def feeds(self) -> dict[int, Feed]:
        graph = self._graph
        for index, parts in self._parts.items():
            if not parts:
                raise self._missing(graph.keys[index])
        return {i: Feed(graph.tensors[i], graph.keys[i], parts) for i, parts in self._parts.items()}

    def _split(self, argument: str) -> tuple[int | None, Path]:
        """Both names and paths may hold "=", so the names of inputs decide where to split."""
        if not argument:
            raise InputError("--input is empty. Name a file or a folder.")
        if "=" not in argument or lexists(argument):
            return None, _path(argument)
        for name in sorted(self._names, key=len, reverse=True):
            if argument.startswith(f"{name}=") and argument != f"{name}=":
                return self._names[name], _path(argument[len(name) + 1 :])
        name, _, rest = argument.rpartition("=")
        if lexists(_path(rest)) and name not in self._names:
            hint = did_you_mean(name, self._names) or f"Its inputs are {listed(self._inputs())}."
            raise InputError(f'--input {argument}: the model has no input "{name}". {hint}')
        return None, _path(argument)

    def _files_of(self, path: Path) -> list[Path]:
        with reading(path):
            if path.is_dir():
                found = [file for file in path.rglob("*") if not is_hidden(file.relative_to(path))]
            elif path.exists():
                raise InputError(f"{path}: not a regular file. Save the samples to a file first.")
            elif not (found := _matching(path)):
                raise InputError(f"{path}: no such file or folder.")
            found = sorted((file for file in found if file.is_file()), key=natural_order)
        files = [file for file in found if _kind(file)]
        # Beside other samples, a .txt file is a README or a list of labels.
        files = [file for file in files if file.suffix.lower() != ".txt"] or files
        if not files:
            raise InputError(f"{path}: it holds no sample files: {_FORMATS}.")
        self._note_skipped(path, sorted(set(found) - set(files)))
        return files

    def _note_skipped(self, folder: Path, files: list[Path]) -> None:
        if files:
            self.notes.append(f"Not read in {folder}: {listed([file.name for file in files])}.")

    def _add_file(self, path: Path, index: int | None) -> None:
        kind = _kind_by_content(path)
        if kind == "keyed":
            self.add_keyed(str(path), open_keyed(path), index)
            return
        for fed in self._fed_by(path, kind) if index is None else [index]:
            self._parts[fed].append(self._open(path, kind, fed))

    def _fed_by(self, path: Path, kind: str) -> list[int]:
        """The inputs that a file is for, when it comes without NAME=."""
        inputs, tensors = list(self._parts), self._graph.tensors
        if len(inputs) == 1:
            return inputs
        if kind == "CSV":
            with reading(path):
                headers = {i: read_header(path, tensors[i], self._names_of(i)) for i in inputs}
            if named := [i for i in inputs if headers[i].columns]:
                return named
        raise InputError(
            f"{path}: the model has {len(inputs)} inputs, {listed(self._inputs())}. Give each as "
            "--input NAME=PATH, or all in one file that names them: an .npz, or CSV with a header."
        )

    def _names_of(self, index: int) -> list[str]:
        return [name for name, named in self._names.items() if named == index]

    def _open(self, path: Path, kind: str, index: int) -> StoredArray:
        tensor = replace(self._graph.tensors[index], name=self._graph.keys[index])
        if kind == "array":
            return open_npy(path)
        if kind == "CSV":
            return open_csv(path, tensor, self._spool, self._names_of(index))
        if kind == "image":
            return open_image(path, tensor, self._image_scale, self._resize)
        self.notes.append(f'Raw files for "{tensor.name}" were read as {tensor.dtype} values.')
        return open_raw(path, tensor)

    def add_keyed(
        self, source: str, arrays: Mapping[str, StoredArray], only: int | None = None
    ) -> None:
        keys: dict[int, str] = {}
        for name, index in self._names.items():
            for key in (name, member_name(name).removesuffix(".npy")):
                if key in arrays and only in (None, index):
                    keys.setdefault(index, key)
        # np.savez calls an array without a name arr_0.
        unnamed = list(arrays) == ["arr_0"] and len(self._parts) == 1
        if not keys and (unnamed or (only is not None and len(arrays) == 1)):
            keys = {self._graph.inputs[0] if only is None else only: next(iter(arrays))}
        self._unused[source] = [key for key in arrays if key not in keys.values()]
        if not keys:
            raise self._missing(self._graph.keys[self._graph.inputs[0] if only is None else only])
        for index, key in keys.items():
            self._parts[index].append(arrays[key])

    def _inputs(self) -> list[str]:
        return [self._graph.keys[index] for index in self._parts]

    def _missing(self, key: str) -> InputError:
        way_out = f'Save an array under that name, or add --input "{key}=PATH".'
        if not self._unused:
            return InputError(f'No samples were given for "{key}". Add --input "{key}=PATH".')
        source, unused = next(reversed(self._unused.items()))
        others = f" It has {listed(unused)}." if unused else ""
        return InputError(f'{source}: it has no array for the input "{key}".{others} {way_out}')


def _path(text: str) -> Path:
    """A shell leaves the ~ in NAME=~/file alone."""
    return Path(expanduser(text))  # noqa: PTH111


def _matching(pattern: Path) -> list[Path]:
    return [Path(name) for name in glob.iglob(str(pattern), recursive=True)]  # noqa: PTH207


def _kind(path: Path) -> str | None:
    return _KINDS.get(path.suffix.lower())


def _kind_by_content(path: Path) -> str:
    head, kind = head_of(path), _kind(path)
    if head.startswith(b"\x93NUMPY"):
        return "array"
    if head.startswith(b"PK\x03\x04") and kind == "array":
        return "keyed"
    if path.suffix.lower() in _PICKLES:
        raise InputError(f"{path}: pickled data is never loaded. Save the samples as .npy or .npz.")
    if kind is None:
        raise InputError(f"{path}: its name does not tell its format. Samples are {_FORMATS}.")
    return kind

"""The receipt: what was recorded, how, and a chain of hashes that ties the files together."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from workbench.support.documents import decode, read_document
from workbench.support.errors import InputError
from workbench.support.files import write_file

RECEIPT_FILE = "receipt.json"
MODEL_FILE = "model.tflite"
BLOCKS_FILE = "blocks.json"
GIT_FILE, GIT_ATTRIBUTES = ".gitattributes", b"* -text\n"
"""Git on Windows would otherwise rewrite line ends, and with them the hashes."""
SCHEMA_VERSION = 1
_LIMIT = 64 << 20


@dataclass(frozen=True)
class Link:
    file: str
    sha256: str
    chained: str
    """SHA-256 over the previous link's `chained`, this file's name and its hash."""


@dataclass(frozen=True)
class Shard:
    """A run of samples, in one file of inputs and one of operands."""

    samples: int
    inputs: str
    operands: str


@dataclass(frozen=True, kw_only=True)
class OperatorRecord:
    index: int
    op: str
    operand: str
    verdict: str
    rules: list[str]
    accumulator_bound: int | None = None
    """The largest magnitude that any input could give, from the real weights."""
    accumulator_bits: int | None = None


@dataclass(frozen=True, kw_only=True)
class Receipt:
    schema: int = SCHEMA_VERSION
    name: str
    parent: str | None = None
    """The `digest` of an earlier receipt. The chain starts from it."""
    runtime: str
    versions: dict[str, str]
    cpu: str
    seed: int | None
    samples: int
    cases: int
    """Operands that an operator produces, times samples."""
    subgraph: int
    signature: str | None
    sequence: bool
    shapes: dict[str, list[int]]
    """The inputs that were resized."""
    arithmetic: list[OperatorRecord]
    unrecorded: dict[str, str] = field(default_factory=dict)
    """The operands whose values could not be had, and why."""
    shards: list[Shard]
    chain: list[Link]
    digest: str = ""
    """SHA-256 over all the rest of the receipt."""


def chain_of(folder: Path, names: Sequence[str], parent: str | None) -> list[Link]:
    links, previous = [], parent or ""
    for name in names:
        with (folder / name).open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        previous = hashlib.sha256(f"{previous}\n{name}\n{sha256}\n".encode()).hexdigest()
        links.append(Link(name, sha256, previous))
    return links


def write_receipt(receipt: Receipt, folder: Path) -> None:
    document = asdict(receipt)
    document["digest"] = _digest(document)
    write_file(folder / RECEIPT_FILE, json.dumps(document, indent=2) + "\n")


def read_receipt(where: Path) -> Receipt:
    """From a receipt, or from the folder that holds one. Its own digest is checked."""
    path = where / RECEIPT_FILE if not where.is_file() else where
    document = read_document(path, "receipt", schema=SCHEMA_VERSION, limit=_LIMIT)
    receipt = decode(Receipt, document, path, strict=False)
    if receipt.digest != _digest(document):
        raise InputError(f"{path} was changed after it was recorded: its digest no longer fits.")
    return receipt


def recorded_files(folder: Path) -> list[str]:
    """Every file that `record` wrote there, the receipt first."""
    names = [RECEIPT_FILE, *(link.file for link in read_receipt(folder).chain)]
    with suppress(OSError):
        names += [GIT_FILE] * ((folder / GIT_FILE).read_bytes() == GIT_ATTRIBUTES)
    return names


def check_chain(folder: Path, receipt: Receipt) -> None:
    """Raises an error that names every file that is missing or changed."""
    names = [link.file for link in receipt.chain]
    used = [MODEL_FILE, BLOCKS_FILE, *(x for s in receipt.shards for x in (s.inputs, s.operands))]
    for name in (*names, *used):
        parts = PurePosixPath(name)
        if name not in names or parts.is_absolute() or ".." in parts.parts or "\0" in name:
            raise InputError(f'{folder / RECEIPT_FILE}: "{name}" is not a file of its chain.')
    present = [name for name in names if (folder / name).is_file()]
    try:
        found = chain_of(folder, present, receipt.parent)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot read it: {error.strerror}") from error
    hashes = {link.file: link.sha256 for link in found}
    problems = [
        f"{folder / link.file} {'was changed' if link.file in hashes else 'is missing'}."
        for link in receipt.chain
        if hashes.get(link.file) != link.sha256
    ]
    if not problems and found != receipt.chain:
        problems = [f"{folder / RECEIPT_FILE}: its links do not follow from one another."]
    if problems:
        raise InputError("\n".join([*problems, "Restore the goldens, or record them again."]))


def _digest(document: Mapping[str, Any]) -> str:
    # Over the content and not the bytes, so that a checkout may change the line ends.
    rest = {key: value for key, value in document.items() if key != "digest"}
    return hashlib.sha256(
        json.dumps(rest, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()

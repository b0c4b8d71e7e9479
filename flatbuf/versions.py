"""The version that an operator needs, and the oldest runtime that a model needs.

Runtimes are numbered as TensorFlow's releases are, such as 2.14. LiteRT 2.4 follows 2.22, as 2.23.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Self, TypeVar

from flatbuf.model import Graph, Model, Op
from flatbuf.traits import traits
from flatbuf.version_tables import REFUSED_BEFORE, RELEASES, VERSIONS, WRONG_BEFORE

METADATA = "min_runtime_version"
_METADATA_BYTES = 16

_T = TypeVar("_T")


class Release(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split(".")))

    def __str__(self) -> str:
        return ".".join(map(str, self if self.patch else self[:2]))


class Need(NamedTuple):
    release: Release
    trait: str
    is_silent: bool = False
    """Whether older runtimes take the operator and give wrong values."""


FIRST = Release(1, 5)
OUTSIDE_BUFFERS = Release(2, 14)
"""The first runtime that reads constants from after the flatbuffer."""


def by_code(table: Mapping[str, _T]) -> dict[str, _T]:
    """Of a table whose keys name several operators."""
    return {code: row for codes, row in table.items() for code in codes.split()}


_VERSIONS = by_code(VERSIONS)
_RELEASES = {code: [*map(Release.parse, row.split())] for code, row in by_code(RELEASES).items()}


def needed_version(graph: Graph, op: Op) -> tuple[int, str]:
    """The lowest version of the operator that has all its traits, and the trait that decides."""
    row = _VERSIONS.get(op.code, {})
    had = traits(graph, op) & row.keys() if row else ()
    return max(((row[trait], trait) for trait in had), default=(1, "any type"))


def first_release(code: str, version: int) -> Release | None:
    """None for a custom operator, and for an operator or version that is newer than our table."""
    releases = _RELEASES.get(code, [])
    return releases[version - 1] if 1 <= version <= len(releases) else None


def needs(graph: Graph, op: Op) -> list[Need]:
    """The first runtime for each of the operator's traits, whatever version it states."""
    known = _needs_by_trait(op.code)
    return sorted((known[trait] for trait in traits(graph, op) & known.keys()), reverse=True)


@cache
def _needs_by_trait(code: str) -> dict[str, Need]:
    """What was measured comes last, and so corrects the converter's table."""
    versions = {"any type": 1, **_VERSIONS.get(code, {})}
    found = [Need(first_release(code, v) or FIRST, trait) for trait, v in versions.items()]
    for table in (REFUSED_BEFORE, WRONG_BEFORE):
        for release, codes, *listed in table:
            if code in codes.split():
                found += [Need(Release.parse(release), t, table is WRONG_BEFORE) for t in listed]
    return {need.trait: need for need in found}


def needed_runtime(model: Model) -> Release:
    """The oldest runtime that accepts each operator's stated version, and computes it rightly."""
    found = [OUTSIDE_BUFFERS if model.external_data else FIRST]
    for graph in model.graphs:
        for op in graph.ops:
            found += [need.release for need in needs(graph, op)]
            found.append(first_release(op.code, op.version) or FIRST)
    return max(found)


def stated_runtime(model: Model) -> str | None:
    """The text of the model's `min_runtime_version`."""
    stored = dict(model.metadata).get(METADATA)
    return None if stored is None else stored.rstrip(b"\0").decode(errors="backslashreplace")


def with_versions(model: Model) -> Model:
    """With the versions and the `min_runtime_version` that it needs, be they higher or lower.

    As from the converter, the operators of one kind share a version. One that is newer than our
    table stays as it is.
    """
    needed: dict[str, int] = {}
    for graph in model.graphs:
        for op in graph.ops:
            is_known = first_release(op.code, op.version) is not None
            version = max(needed_version(graph, op)[0], 1 if is_known else op.version)
            needed[op.label] = max(version, needed.get(op.label, 1))
    graphs = (
        replace(graph, ops=tuple(replace(op, version=needed[op.label]) for op in graph.ops))
        for graph in model.graphs
    )
    versioned = replace(model, graphs=tuple(graphs))
    text = ".".join(map(str, needed_runtime(versioned))).encode().ljust(_METADATA_BYTES, b"\0")
    others = (entry for entry in model.metadata if entry[0] != METADATA)
    return replace(versioned, metadata=((METADATA, text), *others))

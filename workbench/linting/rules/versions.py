"""What a model asks of the runtime that reads it."""

from collections.abc import Iterator

from flatbuf.versions import OUTSIDE_BUFFERS, needed_version
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import File, Node


@rule(
    "op-version",
    Severity.NOTE,
    Node,
    remedy="Raise the operator's version (`version:` in a recipe). Today's LiteRT runs it anyway, "
    "but older runtimes and delegates go by the version to decline what they cannot compute.",
)
def op_version(node: Node) -> Iterator[Hit]:
    """An operator's version is lower than the one that introduced its types or options. A warning
    for types under 8 bits and per-channel dynamic range, which older runtimes compute wrongly."""
    needed, trait = needed_version(node.graph, node.op)
    if node.op.version < needed:
        message = f"has an operator of version {node.op.version}, but {trait} needs {needed}"
        is_recent = any(word in trait for word in ("by per-channel", "int4", "int2"))
        severity = Severity.WARNING if is_recent else Severity.NOTE
        yield Hit(message, None, severity, version=node.op.version, expected=needed)


@rule(
    "outside-buffers",
    Severity.WARNING,
    File,
    remedy="Store the constants inside the flatbuffer, as `workbench quantize` does under 2 GiB; "
    "in a recipe, drop `ext_offset`.",
)
def outside_buffers(file: File) -> Iterator[Hit]:
    """The constants lie after the flatbuffer, where TFLite Micro and old runtimes do not look."""
    if file.model.external_data:
        yield Hit(
            f"keeps its constants after the flatbuffer. TFLite before {OUTSIDE_BUFFERS} refuses "
            "such a file, and TFLite Micro computes garbage from it without an error"
        )

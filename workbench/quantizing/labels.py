"""A model as the quantizer needs it, and the way back.

It knows tensors by name and runs graphs by signature. Real files repeat names and lack
signatures, so it gets a copy in which every tensor has a label for a name.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from flatbuf.edit import MEMORY_PLAN
from flatbuf.model import Graph, Model, Signature

Place = tuple[int, int]
"""A graph's index in the float model, and a tensor's index in it."""

_LABEL = re.compile(r"g(\d+)t(\d+)")


def label(graph: int, tensor: int) -> str:
    return f"g{graph}t{tensor}"


def place_of(name: str) -> Place | None:
    """The original graph and tensor behind a label; None for a tensor that the quantizer added."""
    match = _LABEL.fullmatch(name)
    return (int(match[1]), int(match[2])) if match else None


def labelled(model: Model) -> Model:
    graphs = _renamed(model, lambda graph, index, name: label(graph, index))
    main = graphs[0]
    inputs, outputs = (
        tuple((label(0, index), index) for index in dict.fromkeys(side))
        for side in (main.inputs, main.outputs)
    )
    return replace(
        model,
        graphs=graphs,
        signatures=model.signatures or (Signature("serving_default", 0, inputs, outputs),),
        metadata=tuple(entry for entry in model.metadata if entry[0] != MEMORY_PLAN),
        attachments=(),
    )


def restored(quantized: Model, original: Model) -> Model:
    """With the original's names, also inside those that the quantizer derived from a label."""

    def name_behind(match: re.Match[str]) -> str:
        return original.graphs[int(match[1])].tensors[int(match[2])].name

    return replace(
        quantized,
        graphs=_renamed(quantized, lambda graph, index, name: _LABEL.sub(name_behind, name)),
        signatures=quantized.signatures if original.signatures else (),
        attachments=original.attachments,
        # TFLite Micro reads constants that follow the flatbuffer as garbage.
        external_data=False,
    )


def _renamed(model: Model, rename: Callable[[int, int, str], str]) -> tuple[Graph, ...]:
    return tuple(
        replace(
            graph,
            tensors=tuple(
                replace(tensor, name=rename(at, index, tensor.name))
                for index, tensor in enumerate(graph.tensors)
            ),
        )
        for at, graph in enumerate(model.graphs)
    )

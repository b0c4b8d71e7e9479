"""Tapping a model by patching its bytes, which keeps even what the Model type cannot carry."""

import struct
from collections.abc import Sequence

from flatbuf.edit import MEMORY_PLAN, tapped
from flatbuf.model import Model
from flatbuf.tflite.decoder import Decoder
from flatbuf.tflite.writer import write_model

_FLATBUFFER_END = (1 << 31) - 1


Pieces = Sequence[bytes | memoryview]
"""A file in parts, most of which are views of another, so that a large one is not copied."""


def tapped_pieces(content: bytes, model: Model, graph_index: int) -> Pieces:
    """The file of `tapped(model, graph_index)`, where `content` is the file of `model`.

    Offsets point forwards, so a longer list of outputs can simply go at the end of the file.
    """
    copy = tapped(model, graph_index)
    outputs = copy.graphs[graph_index].outputs
    decoder = Decoder(content)
    root = decoder.root("Model")
    pointer = root["subgraphs"].field_position(graph_index, "outputs")
    padding = bytes(-len(content) % 4)
    vector = struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs)
    if pointer is None or len(content) + len(padding) + len(vector) > _FLATBUFFER_END:
        return [write_model(copy)]
    patches = {pointer: struct.pack("<I", len(content) + len(padding) - pointer)}
    for at, entry in enumerate(root["metadata"]):
        if entry["name"] == MEMORY_PLAN:
            name = decoder.follow(root["metadata"].field_position(at, "name"))
            patches[name + 4] = b"_"  # under another name, no runtime finds it
    pieces: list[bytes | memoryview] = []
    end = 0
    for start, patch in sorted(patches.items()):
        pieces += memoryview(content)[end:start], patch
        end = start + len(patch)
    return [*pieces, memoryview(content)[end:], padding + vector]

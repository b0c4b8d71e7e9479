"""Tapping a model by patching its bytes, which keeps even what the Model type cannot carry."""

import struct

from flatbuf.edit import MEMORY_PLAN, tapped
from flatbuf.model import Model
from flatbuf.tflite.decoder import Decoder
from flatbuf.tflite.writer import write_model

_FLATBUFFER_END = (1 << 31) - 1


def tapped_content(content: bytes, model: Model, graph_index: int) -> bytes:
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
        return write_model(copy)
    patched = bytearray().join((content, padding, vector))
    struct.pack_into("<I", patched, pointer, len(content) + len(padding) - pointer)
    for at, entry in enumerate(root["metadata"]):
        if entry["name"] == MEMORY_PLAN:
            name = decoder.follow(root["metadata"].field_position(at, "name"))
            patched[name + 4] = ord("_")  # under another name, no runtime finds it
    return bytes(patched)

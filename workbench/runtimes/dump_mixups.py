"""Arrays that an app saved under another output's name, or with the other sign."""

from dataclasses import replace
from math import prod

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Graph, Tensor
from workbench.inputs.samples.feed import samples_in
from workbench.inputs.samples.stored import StoredArray
from workbench.support.errors import InputError

Parts = dict[int, list[StoredArray]]


def sort_outputs(graph: Graph, parts: Parts, objections: list[InputError]) -> dict[int, int]:
    """Move each output that lies under another's name, as its shape shows. Gives those others."""

    def fits(label: int, index: int) -> bool:
        return samples_in(parts[label][0].shape, graph.tensors[index].shape) is not None

    odd = [i for i in graph.outputs if i in parts and not fits(i, i)]
    labels: dict[int, int] = {}
    for index in odd:
        free = (label for label in odd if label not in labels.values() and fits(label, index))
        if (label := next(free, None)) is None:
            return {}
        labels[index] = label
    for index, label in list(labels.items())[:1]:
        objections.append(
            InputError(
                f"{parts[label][0].source}: it has the shape of the output "
                f'"{graph.keys[index]}". Are the outputs in another order?'
            )
        )
    parts |= {index: parts[label] for index, label in labels.items()}
    return labels


def restore_signs(graph: Graph, parts: Parts, objections: list[InputError]) -> list[int]:
    retyped = []
    for index, tensor in ((index, graph.tensors[index]) for index in parts):
        if odd := next((part for part in parts[index] if _has_other_sign(part, tensor)), None):
            other = np.dtype(np.int8 if tensor.dtype == "uint8" else np.uint8)
            objection = other_type(replace(odd, dtype=other), graph.keys[index], tensor)
            if index not in (*graph.inputs, *graph.outputs):
                raise objection
            objections.append(objection)
            retyped.append(index)
            parts[index] = [_same_bytes(part, tensor) for part in parts[index]]
    return retyped


def other_type(part: StoredArray, key: str, tensor: Tensor) -> InputError:
    return InputError(
        f'{part.source}: it holds {part.dtype}, but "{key}" is {tensor.dtype}. '
        "Save the operand as the runtime holds it, without dequantizing or shifting it."
    )


def _has_other_sign(part: StoredArray, tensor: Tensor) -> bool:
    """By its type or, as text has none, by its first values."""
    signs = {"int8": np.iinfo(np.uint8), "uint8": np.iinfo(np.int8)}
    if not (other := signs.get(tensor.dtype.value)) or part.dtype.kind not in "iu":
        return False
    if part.dtype.itemsize == 1 or not prod(part.shape):
        return part.dtype == other.dtype
    values, (low, high) = part.elements(0, min(prod(part.shape), 1 << 20)), tensor.dtype.limits
    least, most = values.min(), values.max()
    return bool(other.min <= least and most <= other.max and (least < low or most > high))


def _same_bytes(part: StoredArray, tensor: Tensor) -> StoredArray:
    def elements(start: int, stop: int) -> Array:
        values = part.elements(start, stop)
        if values.size and not -128 <= values.min() <= values.max() <= 255:
            raise InputError(f"{part.source}: it holds values that no byte can.")
        return values.astype(tensor.dtype.numpy)

    return replace(part, dtype=tensor.dtype.numpy, elements=elements)

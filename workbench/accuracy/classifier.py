"""Which of a model's outputs tells classes apart, and how."""

from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Graph, Op
from workbench.accuracy.measures import decisions, places
from workbench.accuracy.pairing import CONVERSIONS
from workbench.accuracy.reals import is_real
from workbench.support.errors import InputError
from workbench.support.text import dimensions, listed

_PASSING_ON = (*CONVERSIONS, "RESHAPE", "SQUEEZE", "CAST")


@dataclass(frozen=True)
class Classifier:
    position: int
    """Among the graph's outputs."""
    classes: int
    rows: int
    """Decisions for each sample: one, or one for each pixel or token."""
    gives: Literal["scores", "probability", "class"]

    def decide(self, values: Array) -> Array:
        """From the output's real values to classes, as samples × rows."""
        if self.gives == "class":
            return values.reshape(len(values), -1).astype(np.int64)
        return decisions(self._scores(values))

    def places(self, values: Array, labels: Array) -> Array:
        """For each sample, how many classes come before its label."""
        if self.gives == "class":
            return np.where(self.decide(values)[:, 0] == labels, 0, self.classes)
        return places(self._scores(values)[:, 0], labels)

    @property
    def has_top5(self) -> bool:
        return self.gives == "scores" and self.classes > 5

    def _scores(self, values: Array) -> Array:
        if self.gives == "probability":
            values = np.stack([1 - values, values], -1)
        return values.reshape(len(values), -1, self.classes)


def find_classifier(graph: Graph, output: str | None = None) -> Classifier | None:
    """The output named, or the likeliest: one that a softmax gives comes before a bare row."""
    if output is not None:
        return _named(graph, output)
    return next(iter(_likeliest(graph)), None)


def labelled_classifier(graph: Graph, output: str | None = None) -> Classifier:
    """The output that labels are for. Raises `InputError` where there is none, or several."""
    found = [_named(graph, output)] if output is not None else _likeliest(graph)
    names = [graph.keys[graph.outputs[each.position]] for each in found]
    if not found:
        shapes = ", ".join(dimensions(graph.tensors[index].shape) for index in graph.outputs)
        raise InputError(
            f"Labels need an output of class scores, and this model gives {shapes}. Name one with "
            "--scores, or measure against the float model with `workbench evaluate --float`."
        )
    if len(found) > 1:
        raise InputError(f"The labels could be for {listed(names)}. Choose one with --scores.")
    if found[0].rows != 1:
        raise InputError(
            f'"{names[0]}" holds {found[0].rows:,} decisions for each sample, and labels give one.'
        )
    return found[0]


def holds_scores(graph: Graph, index: int) -> bool:
    """Scores from a softmax or for an ARG_MAX, or one row that is not an autoencoder's."""
    shape = graph.tensors[index].shape
    if not shape or shape[-1] < 2 or not is_real(graph.tensors[index]):
        return False
    if (maker := _maker(graph, index)) and "SOFTMAX" in maker.code:
        return True
    if any(op.code == "ARG_MAX" and op.inputs[0] == index for op in graph.ops):
        return True
    return prod(shape[:-1]) == 1 and all(graph.tensors[i].shape != shape for i in graph.inputs)


def _likeliest(graph: Graph) -> list[Classifier]:
    every = (_classifier(graph, position) for position in range(len(graph.outputs)))
    found = [
        each
        for each in every
        if each and (each.gives != "scores" or holds_scores(graph, graph.outputs[each.position]))
    ]
    makers = ((each, _maker(graph, graph.outputs[each.position])) for each in found)
    return [each for each, maker in makers if maker and "SOFTMAX" in maker.code] or found


def _named(graph: Graph, name: str) -> Classifier:
    names = [graph.keys[index] for index in graph.outputs]
    if name not in names:
        raise InputError(f'The model has no output "{name}". Its outputs are {listed(names)}.')
    if not (found := _classifier(graph, names.index(name))):
        raise InputError(f'The output "{name}" holds neither scores nor classes.')
    return found


def _classifier(graph: Graph, position: int) -> Classifier | None:
    index = graph.outputs[position]
    tensor, maker = graph.tensors[index], _maker(graph, index)
    if maker and maker.code == "ARG_MAX":
        scores, axis = (graph.tensors[i] for i in maker.inputs)
        if axis.data is None or not scores.shape:
            return None
        return Classifier(position, scores.shape[int(axis.data.flat[0])], tensor.size, "class")
    if not (is_real(tensor) and tensor.size):
        return None
    if tensor.size == 1 and maker and maker.code == "LOGISTIC":
        return Classifier(position, 2, 1, "probability")
    width = tensor.shape[-1] if tensor.shape else 1
    return Classifier(position, width, tensor.size // width, "scores") if width > 1 else None


def _maker(graph: Graph, index: int) -> Op | None:
    """The operator that computed the values, before any conversion or reshaping."""
    while index in graph.producers:
        op = graph.ops[graph.producers[index]]
        if op.code not in _PASSING_ON:
            return op
        index = op.inputs[0]
    return None

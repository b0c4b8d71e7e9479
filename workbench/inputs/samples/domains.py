"""The values that an integer input may take, judged by the operators that it reaches.

An index must fall inside its table, a divisor must not be 0, and a shape or an axis must be the
one that gives the declared output. Anything else is refused by a runtime, or crashes it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array, Shape
from flatbuf.edit import called_graphs
from flatbuf.model import ABSENT, Graph, Op, Options
from flatbuf.movement import carried_inputs, carried_outputs


class Domain(NamedTuple):
    """Inclusive bounds. A vector of bounds repeats over the flattened tensor."""

    low: Array
    high: Array


class _Use(NamedTuple):
    """The shapes around one operator."""

    inputs: Sequence[Shape]
    outputs: Sequence[Shape]
    options: Options
    own: Shape

    @property
    def x(self) -> Array:
        return np.array(self.inputs[0], np.int64)

    @property
    def y(self) -> Array:
        return np.array(self.outputs[0], np.int64)


class _Route(IntEnum):
    """How much of an input survives on the way to a tensor, from most to least."""

    IN_ORDER = 0
    MOVED = 1
    COMPUTED = 2


class Domains:
    def __init__(self, graph: Graph, callable_graphs: Sequence[Graph] = ()) -> None:
        self._graph, self._callable = graph, callable_graphs
        self._readers = cache(_readers)

    def of(self, index: int) -> Domain | None:
        """None if no operator restricts this input."""
        direct: list[Domain] = []
        computed: list[Domain] = []
        for graph, op, position, route in self._uses(index):
            # Shapes that contradict the operator are for the kernels to report.
            with suppress(LookupError, ValueError, ArithmeticError):
                domain = _RULES[op.code, position](_use(graph, op, op.inputs[position]))
                if route is _Route.COMPUTED:
                    # The sum or product is not known, but the least value is the likeliest to fit.
                    computed.append(_exactly(min(domain.low.min(), 1)))
                elif domain.low.size and domain.high.size:
                    direct.append(domain if route is _Route.IN_ORDER else _for_any_order(domain))
        return _intersection(direct or computed)

    def _uses(self, index: int) -> Iterator[tuple[Graph, Op, int, _Route]]:
        """Each place where the input's values reach an operator that has a rule for them."""
        pending = [(self._graph, index, _Route.IN_ORDER)]
        seen = set(pending)
        while pending:
            graph, tensor, route = pending.pop()
            for op, position in self._readers(graph).get(tensor, ()):
                if (op.code, position) in _RULES:
                    yield graph, op, position, route
                    continue
                for place in self._onward(graph, op, position, route):
                    if place not in seen:
                        seen.add(place)
                        pending.append(place)

    def _onward(
        self, graph: Graph, op: Op, position: int, route: _Route
    ) -> Iterator[tuple[Graph, int, _Route]]:
        if (step := _route_through(op, position)) is not None:
            yield from ((graph, output, max(route, step)) for output in carried_outputs(op))
        for number in called_graphs(op):
            if 0 <= number < len(self._callable):
                callee = self._callable[number]
                at = position - len(op.inputs) + len(callee.inputs)  # IF keeps its condition back
                if 0 <= at < len(callee.inputs):
                    yield callee, callee.inputs[at], route


def _route_through(op: Op, position: int) -> _Route | None:
    if op.code in _KEEP_ORDER and position == 0:
        return _Route.IN_ORDER
    if op.inputs[position] in carried_inputs(op):
        return _Route.MOVED
    return _Route.COMPUTED if op.code in ("ADD", "MUL") else None


def _readers(graph: Graph) -> dict[int, list[tuple[Op, int]]]:
    readers: dict[int, list[tuple[Op, int]]] = {}
    for op in graph.ops:
        for position, tensor in enumerate(op.inputs):
            readers.setdefault(tensor, []).append((op, position))
    return readers


def _use(graph: Graph, op: Op, operand: int) -> _Use:
    inputs = [() if i == ABSENT else graph.tensors[i].shape for i in op.inputs]
    outputs = [graph.tensors[i].shape for i in op.outputs]
    return _Use(inputs, outputs, op.options, graph.tensors[operand].shape)


def _for_any_order(domain: Domain) -> Domain:
    high = domain.high.min()
    return _between(min(domain.low.max(), high), high)


def _intersection(domains: list[Domain]) -> Domain | None:
    if not domains:
        return None
    length = max(bound.size for domain in domains for bound in domain)
    low = np.max([np.resize(domain.low, length) for domain in domains], axis=0)
    high = np.min([np.resize(domain.high, length) for domain in domains], axis=0)
    return Domain(low, high) if length > 1 else _between(low[0], high[0])


def _between(low: ArrayLike, high: ArrayLike) -> Domain:
    return Domain(np.asarray(low, np.int64), np.asarray(high, np.int64))


def _below(size: ArrayLike) -> Domain:
    return _between(0, np.asarray(size) - 1)


def _exactly(value: ArrayLike) -> Domain:
    return _between(value, value)


def _reduced_axes(use: _Use) -> Domain:
    x, count = use.inputs[0], int(np.prod(use.own))
    for distinct in range(min(count, len(x)) if len(x) <= _SEARCHED_RANK else 0, 0, -1):
        for axes in combinations(range(len(x))[::-1], distinct):
            dropped = tuple(size for axis, size in enumerate(x) if axis not in axes)
            kept = tuple(1 if axis in axes else size for axis, size in enumerate(x))
            if use.outputs[0] == (kept if use.options.get("keep_dims") else dropped):
                return _exactly(axes)
    return _exactly(0)


def _permutation(use: _Use) -> Domain:
    axes = range(len(use.x))
    fitting = (
        order
        for order in (permutations(axes[::-1]) if len(axes) <= _SEARCHED_RANK else ())
        if tuple(use.x[list(order)]) == use.outputs[0]
    )
    return _exactly(next(fitting, axes))


def _changed_axis(before: Shape, after: Shape) -> Domain:
    pairs = zip(before, after, strict=False)
    changed = (axis for axis, (old, new) in enumerate(pairs) if old != new)
    return _exactly(next(changed, min(len(before), len(after)) * (len(before) != len(after))))


def _new_shape(use: _Use) -> Domain:
    """An output may be declared without a rank, and then any shape of the same size will do."""
    rank = int(np.prod(use.own))
    return _exactly(use.y if len(use.y) == rank else [-1] + [1] * (rank - 1))


def _paddings(use: _Use) -> Domain:
    added = use.y - use.x
    return _exactly(np.stack([added // 2, added - added // 2], axis=-1).reshape(-1))


def _split_sizes(use: _Use) -> Domain:
    sizes = np.array(use.outputs)
    return _exactly(sizes[:, np.argmax(sizes[0] != use.x)])


_SEARCHED_RANK = 8

_KEEP_ORDER = ("RESHAPE", "CAST", "SQUEEZE", "EXPAND_DIMS")

_ROLES: tuple[tuple[str, int, Callable[[_Use], Domain]], ...] = (
    # Indices
    ("GATHER", 1, lambda use: _below(use.x[use.options["axis"]])),
    ("GATHER_ND", 1, lambda use: _below(use.x[: use.own[-1]])),
    ("EMBEDDING_LOOKUP", 0, lambda use: _below(use.inputs[1][0])),
    ("EMBEDDING_LOOKUP_SPARSE", 0, lambda use: _below(use.inputs[4][0])),
    (
        "SCATTER_ND SPARSE_TO_DENSE",
        0,
        lambda use: _below(use.y[: use.own[1:][-1] if use.own[1:] else 1]),
    ),
    ("ONE_HOT", 0, lambda use: _below(use.y[use.options["axis"]])),
    ("DYNAMIC_UPDATE_SLICE", 2, lambda use: _between(0, use.x - use.inputs[1])),
    ("SLICE", 1, lambda use: _between(0, use.x - use.y)),
    ("REVERSE_SEQUENCE", 1, lambda use: _between(1, use.x[use.options["seq_dim"]])),
    (
        "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
        1,
        lambda use: _below(use.y[0]),
    ),
    ("SEGMENT_SUM", 1, lambda use: _exactly(np.arange(use.x[0]) * use.y[0] // max(use.x[0], 1))),
    # Divisors, exponents and shifts
    ("DIV FLOOR_DIV FLOOR_MOD STABLEHLO_DIVIDE STABLEHLO_REMAINDER", 1, lambda _: _between(1, 9)),
    ("POW", 1, lambda _: _between(0, 3)),
    ("RIGHT_SHIFT STABLEHLO_SHIFT_LEFT", 1, lambda _: _between(0, 7)),
    # Shapes and sizes
    ("RESHAPE", 1, _new_shape),
    ("BROADCAST_TO SPARSE_TO_DENSE", 1, lambda use: _exactly(use.y)),
    (
        "FILL TRANSPOSE_CONV CONV_3D_TRANSPOSE RANDOM_UNIFORM RANDOM_STANDARD_NORMAL",
        0,
        lambda use: _exactly(use.y),
    ),
    ("SLICE SCATTER_ND", 2, lambda use: _exactly(use.y)),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", 1, lambda use: _exactly(use.y[1:3])),
    ("TILE", 1, lambda use: _exactly(use.y // np.maximum(use.x, 1))),
    ("PAD PADV2 MIRROR_PAD", 1, _paddings),
    ("SPLIT_V", 1, _split_sizes),
    ("TOPK_V2", 1, lambda use: _exactly(use.y[-1])),
    ("ONE_HOT", 1, lambda use: _exactly(use.y[use.options["axis"]])),
    (
        "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN "
        "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
        2,
        lambda use: _exactly(use.y[0]),
    ),
    ("RANGE", 0, lambda _: _exactly(0)),
    ("RANGE", 1, lambda use: _exactly(use.y[0])),
    ("RANGE", 2, lambda _: _exactly(1)),
    ("STRIDED_SLICE", 1, lambda _: _exactly(0)),
    ("STRIDED_SLICE", 2, lambda use: _exactly(use.y if len(use.y) == len(use.x) else use.x)),
    ("STRIDED_SLICE", 3, lambda _: _exactly(1)),
    ("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", 1, lambda _: _exactly(1)),
    ("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", 2, lambda _: _exactly(0)),
    ("BROADCAST_ARGS", 0, lambda _: _exactly(1)),
    ("BROADCAST_ARGS", 1, lambda _: _between(1, 4)),
    # Axes
    (
        "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL ARG_MAX ARG_MIN",
        1,
        _reduced_axes,
    ),
    ("TRANSPOSE", 1, _permutation),
    ("EXPAND_DIMS", 1, lambda use: _changed_axis(use.inputs[0], use.outputs[0])),
    ("SPLIT", 0, lambda use: _changed_axis(use.inputs[1], use.outputs[0])),
    ("SPLIT_V", 2, lambda use: _changed_axis(use.inputs[0], use.outputs[0])),
    ("CUMSUM", 1, lambda use: _below(len(use.x))),
    ("REVERSE_V2", 1, lambda use: _exactly(np.arange(len(use.x)))),
)
_RULES = {(code, position): rule for codes, position, rule in _ROLES for code in codes.split()}

"""The table of kernels. A module under `ops/` adds to it with `@kernel`."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from flatbuf.dtype import Array, DType
from flatbuf.model import ABSENT, Graph, Op
from kernels_ref import ops
from kernels_ref.errors import Unsupported
from kernels_ref.layout.stacking import Stacks
from kernels_ref.results import Result, Stateful
from kernels_ref.rounding import RULE_SUMMARIES

Returned = Array | Result | Stateful | Sequence[Array | Result]
"""A plain array stands for `Exact`, and a list or tuple for several outputs."""

_Function = TypeVar("_Function", bound=Callable[..., Returned])

INT8S = (DType.INT8, DType.UINT8)
QUANTIZED = (*INT8S, DType.INT16)
INTEGERS = (DType.INT32, DType.INT64)
FLOAT = (DType.FLOAT32,)


@dataclass(frozen=True)
class Kernel:
    code: str
    function: Callable[..., Returned]
    types: Mapping[int, Sequence[DType]]
    rules: Mapping[str, str]
    stacks: Stacks

    def takes(self, graph: Graph, op: Op) -> bool:
        return all(
            position < len(op.inputs) and graph.tensors[op.inputs[position]].dtype in types
            for position, types in self.types.items()
        )


_kernels: defaultdict[str, list[Kernel]] = defaultdict(list)


def kernel(
    *codes: str,
    types: Sequence[DType] | Mapping[int, Sequence[DType]] = (),
    rules: Mapping[str, str] | None = None,
    stacks: bool | Stacks = False,
) -> Callable[[_Function], _Function]:
    """Register `function(call, *operands)`. An absent optional input arrives as None.

    `types` lists the types of input 0, or of several inputs by position; empty means any.
    `rules` gives a one-line summary of each rule that the results can have.
    `stacks` says that axis 0 of the computed inputs and of the outputs is a plain batch, so that
    many samples can be stacked along it and computed in one call.
    """
    by_position = types if isinstance(types, Mapping) else {0: types} if types else {}
    can_stack = stacks if callable(stacks) else lambda call, op: bool(stacks)

    def register(function: _Function) -> _Function:
        for code in codes:
            _kernels[code].append(Kernel(code, function, by_position, rules or {}, can_stack))
        return function

    return register


@cache
def kernels() -> Mapping[str, Sequence[Kernel]]:
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)
    return dict(_kernels)


def rule_names() -> list[str]:
    named = {rule for group in kernels().values() for entry in group for rule in entry.rules}
    return [*RULE_SUMMARIES, *sorted(named - set(RULE_SUMMARIES))]


def find_kernel(graph: Graph, op: Op) -> Kernel:
    if op.code == "CUSTOM":
        raise Unsupported(f'the custom operator "{op.custom_code}" has no reference kernel')
    if op.code not in kernels():
        raise Unsupported(f"{op.code} has no reference kernel")
    for candidate in kernels()[op.code]:
        if candidate.takes(graph, op):
            return candidate
    types = ", ".join(graph.tensors[index].dtype for index in op.inputs if index != ABSENT)
    raise Unsupported(f"{op.code} has no reference kernel for inputs of {types}")

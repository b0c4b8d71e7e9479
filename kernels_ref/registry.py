"""The table of kernels. A module under `ops/` adds to it with `@kernel`."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from flatbuf.dtype import Array, DType
from flatbuf.model import ABSENT, Graph, Op
from kernels_ref import ops
from kernels_ref.errors import Unsupported
from kernels_ref.families import family_of
from kernels_ref.layout.stacking import Stacks
from kernels_ref.results import Result, Stateful
from kernels_ref.rules import LAYER_RULES, Rule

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
    declared: Mapping[str, Rule | str]
    stacks: Stacks

    @property
    def rules(self) -> Mapping[str, Rule]:
        return {
            name: Rule(name, summary=rule) if isinstance(rule, str) else rule
            for name, rule in self.declared.items()
        }

    def takes(self, graph: Graph, op: Op) -> bool:
        return all(
            position < len(op.inputs) and graph.tensors[op.inputs[position]].dtype in types
            for position, types in self.types.items()
        )


_kernels: dict[str, list[Kernel]] = {}


def kernel(
    *codes: str,
    types: Sequence[DType] | Mapping[int, Sequence[DType]] = (),
    rules: Mapping[str, Rule | str] | None = None,
    stacks: bool | Stacks = False,
    first: bool = False,
) -> Callable[[_Function], _Function]:
    """Register `function(call, *operands)`. An absent optional input arrives as None.

    A code is a builtin operator's name, or "CUSTOM:Name"; `call.op` has its `custom_options`.
    `types` lists the types of input 0, or of several inputs by position; empty means any.
    `rules` gives each rule that the results can have, or just a one-line summary of it.
    `stacks` says that axis 0 of the computed inputs and of the outputs is a plain batch, so that
    many samples can be stacked along it and computed in one call.
    `first` puts it before the kernels that are registered for the same operands.
    """
    by_position = types if isinstance(types, Mapping) else {0: types} if types else {}
    can_stack = stacks if callable(stacks) else lambda call, op: bool(stacks)

    def register(function: _Function) -> _Function:
        for code in codes:
            entry = Kernel(code, function, by_position, rules or {}, can_stack)
            group = _kernels.setdefault(code, [])
            group.insert(0 if first else len(group), entry)
        return function

    return register


@cache
def _load_our_own() -> None:
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)


def kernels() -> Mapping[str, Sequence[Kernel]]:
    """By `Op.label`."""
    _load_our_own()
    return _kernels


def rule_names() -> list[str]:
    named = {rule for group in kernels().values() for entry in group for rule in entry.declared}
    return [*LAYER_RULES, *sorted(named - set(LAYER_RULES))]


def has_rule(name: str) -> bool:
    return name in rule_names() or family_of(name) is not None


def find_kernel(graph: Graph, op: Op) -> Kernel:
    what = f'the custom operator "{op.custom_code}"' if op.code == "CUSTOM" else op.code
    if op.label not in kernels():
        raise Unsupported(f"{what} has no reference kernel")
    for candidate in kernels()[op.label]:
        if candidate.takes(graph, op):
            return candidate
    types = ", ".join(graph.tensors[index].dtype for index in op.inputs if index != ABSENT)
    raise Unsupported(f"{what} has no reference kernel for inputs of {types}")

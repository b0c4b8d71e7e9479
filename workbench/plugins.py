"""What a plugin uses to add a kernel, a rounding rule, a runtime or a lint rule.

Everything in `__all__` is public. docs/reference/plugins.md has an example of each.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import ABSENT, Graph, Op, Quant
from kernels_ref import registry, rules
from kernels_ref.errors import Unsupported
from kernels_ref.operand import Call
from kernels_ref.operand import Operand as _KernelOperand
from kernels_ref.results import Bounded, Estimate, Result
from kernels_ref.rounding import Multiplier
from kernels_ref.rules import Rule
from workbench.runtimes.catalog import register_runtime
from workbench.runtimes.function import Invoke, Load
from workbench.support.plugin_loading import blamed

__all__ = [
    "Estimate",
    "Invoke",
    "Multiplier",
    "Operand",
    "Operator",
    "Rule",
    "Unsupported",
    "add_rule",
    "kernel",
    "lint_rule",
    "runtime",
]


@dataclass(frozen=True, eq=False)
class Operand:
    name: str
    dtype: str
    """Such as "int8" or "float32"."""
    shape: tuple[int, ...]
    scale: Array
    """Empty unless it is quantized; otherwise one, or one for each channel."""
    zero_point: Array
    values: Array | None
    """A kernel's inputs have them, and for a lint rule the constants. They are read-only."""


@dataclass(frozen=True, eq=False)
class Operator:
    code: str
    """A builtin's name, such as "CONV_2D", or "CUSTOM:Name"."""
    options: Mapping[str, Any]
    """A builtin's, under the schema's field names."""
    custom_options: bytes
    inputs: Sequence[Operand | None]
    """None stands for an optional input that is left out."""
    outputs: Sequence[Operand]


_Output = Array | Estimate
_Kernel = TypeVar("_Kernel", bound=Callable[[Operator], _Output | Sequence[_Output]])
_Check = TypeVar("_Check", bound=Callable[[Operator], Iterable[str]])
_Load = TypeVar("_Load", bound=Load)


def kernel(custom_code: str) -> Callable[[_Kernel], _Kernel]:
    """Registers a function that computes a custom operator for one sample.

    It returns an array for each output, which a runtime must match to the bit, or an `Estimate`,
    which a runtime must come within the bound of. It raises `Unsupported` to leave it unchecked.
    """

    def register(function: _Kernel) -> _Kernel:
        def compute(call: Call, *operands: _KernelOperand | None) -> list[Array | Result]:
            values = {i: x.values for i, x in zip(call.op.inputs, operands, strict=True) if x}
            with blamed(_file_of(function), f"failed on {call.op.label}", (Unsupported,)):
                return _results(call, function(_operator(call.graph, call.op, values)))

        # A plugin must keep working when a later release brings a kernel for its operator.
        registry.kernel(f"CUSTOM:{custom_code}", first=True)(compute)
        return function

    return register


def add_rule(rule: Rule) -> None:
    """`diff` then tries this rounding on every integer layer, and `ref:NAME` computes with it."""

    def rescale(acc: Array, multiplier: Multiplier) -> Array:
        with blamed(_file_of(rule.rescale), f'failed in the rule "{rule.name}"'):
            return rule(acc, multiplier)

    rules.register_rule(replace(rule, rescale=rescale))


def runtime(name: str, *, requires: Sequence[str] = ()) -> Callable[[_Load], _Load]:
    """Registers a function that takes a model's bytes, and returns one that runs a sample.

    `requires` are arguments for pip, from which `workbench setup NAME` builds its environment.
    """

    def register(load: _Load) -> _Load:
        register_runtime(name, load, requires=requires)
        return load

    return register


def lint_rule(
    name: str,
    *codes: str,
    remedy: str,
    severity: Literal["error", "warning", "note"] = "error",
) -> Callable[[_Check], _Check]:
    """Registers a check of every operator, or of those with these codes.

    It yields a phrase for each finding, which continues a sentence about the operator's output.
    """
    from workbench.linting.registry import Hit, rule
    from workbench.linting.sites import Node

    def register(function: _Check) -> _Check:
        def check(node: Node) -> list[Hit]:
            with blamed(_file_of(function), f'failed in the lint rule "{name}"', (Unsupported,)):
                return [Hit(str(text)) for text in function(_operator(node.graph, node.op, {}))]

        check.__doc__, check.__module__ = function.__doc__, function.__module__
        rule(name, severity, Node, codes, remedy=remedy)(check)
        return function

    return register


def _operator(graph: Graph, op: Op, values: Mapping[int, Array]) -> Operator:
    def operand(index: int) -> Operand:
        tensor = graph.tensors[index]
        quant, held = tensor.quant or Quant(), values.get(index, tensor.data)
        if held is not None:
            held = held.view()
            held.flags.writeable = False
        shape = tensor.shape if index not in values else values[index].shape
        return Operand(tensor.name, tensor.dtype.value, shape, quant.scale, quant.zero_point, held)

    inputs = [None if index == ABSENT else operand(index) for index in op.inputs]
    return Operator(op.label, op.options, op.custom_options, inputs, [*map(operand, op.outputs)])


def _results(call: Call, returned: _Output | Sequence[_Output]) -> list[Array | Result]:
    outputs = returned if isinstance(returned, Sequence) else [returned]
    if len(outputs) != len(call.outputs):
        raise ValueError(f"it gave {len(outputs)} outputs for {len(call.outputs)}")
    results: list[Array | Result] = []
    for output, held in zip(outputs, call.outputs, strict=True):
        if isinstance(output, Estimate):
            results.append(Bounded.of(held, np.asarray(output.value, np.float64), output.bound))
        elif np.asarray(output).dtype == held.dtype.numpy:
            results.append(output)
        else:  # A cast would wrap or truncate in silence.
            raise TypeError(f"it gave {np.asarray(output).dtype} for an output of {held.dtype}")
    return results


def _file_of(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", repr(function))

"""The building blocks of the delegate's table. Each names a trait, and the level it needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from flatbuf.dtype import DType
from kernels_ref.registry import INT8S
from workbench.linting.nnapi.levels import NEVER
from workbench.linting.sites import Node

Need = tuple[str, int]
Condition = Callable[[Node], Iterable[Need]]
Types = Mapping[str, int]
"""The level from which each type is taken."""


def when(trait: str, is_present: Callable[[Node], object], level: int = NEVER) -> Condition:
    return lambda node: [(trait, level)] if is_present(node) else []


def takes(types: Types, at: int = 0) -> Condition:
    def condition(node: Node) -> Iterator[Need]:
        dtype = node.input(at).dtype
        yield f"{dtype} as input {at}" if at else f"{dtype} input", types.get(dtype, NEVER)

    return condition


def gives(types: Types) -> Condition:
    return lambda node: [(f"{node.output.dtype} output", types.get(node.output.dtype, NEVER))]


def constant(at: int, role: str) -> Condition:
    return when(f"a computed {role}", lambda n: n.has_input(at) and not n.input(at).is_constant)


def option(name: str, level: int = NEVER) -> Condition:
    return when(name, lambda node: node.op.options.get(name), level)


def input_counts(*counts: int) -> Condition:
    allowed = " or ".join(map(str, counts))
    return when(
        f"a number of inputs other than {allowed}", lambda n: len(n.op.inputs) not in counts
    )


def rank_to_4(inputs: int = 1) -> Condition:
    return when("a rank over 4", lambda node: any(v.rank > 4 for v in node.inputs[:inputs]))


def hybrid(level: int = NEVER, weights: int = 1) -> Condition:
    def is_hybrid(node: Node) -> bool:
        return node.input().dtype is DType.FLOAT32 and node.input(weights).dtype in INT8S

    return when("a float input with quantized weights", is_hybrid, level)


def known_gap(trait: str, is_present: Callable[[Node], object]) -> Condition:
    return when(f"{trait}, which can pass the delegate's check but fails later,", is_present)


def fits_int32(at: int) -> Condition:
    def is_wide(node: Node) -> bool:
        value, (low, high) = node.input(at), DType.INT32.limits
        if value.dtype is not DType.INT64 or not value.is_constant:
            return False
        return bool(((value.data < low) | (value.data > high)).any())

    return when(f"a value past 32 bits in input {at}", is_wide)


def grids_differ(node: Node, among: str) -> bool:
    """Whether the "inputs", or the "ends", differ in scale or zero point."""
    operands = node.inputs if among == "inputs" else [node.input(), node.output]
    return len({(v.scale, v.zero) for v in operands if v.tensor.is_quantized}) > 1


def is_last_axis(node: Node, rank: int) -> bool:
    return node.op.options["axis"] in (-1, rank - 1)


def has_empty_split(node: Node) -> bool:
    if not (node.input(1).is_constant and node.input(2).is_constant):
        return False
    sizes, length = node.input(1).data, node.input().tensor.shape[node.input(2).data.item()]
    return 0 in sizes or (-1 in sizes and sizes.sum() + 1 == length)


def lstm(node: Node) -> Iterator[Need]:
    if len(node.op.inputs) != 5:
        yield from hybrid(29, weights=2)(node)
        yield from takes({"float32": 28, "uint8": 28, "int8": 30}, at=4)(node)
        if len(node.op.inputs) == 24:
            yield "the form with 24 inputs", 29
        return
    for condition in takes({"uint8": 28}, at=2), constant(2, "weight"), constant(3, "bias"):
        yield from condition(node)
    x, (y, cell, *_) = node.input(), node.outputs
    if x.dtype is DType.UINT8:
        if any((v.scale, v.zero) != (1 / 128, 128) for v in (x, y)):
            yield "an input or output other than (1/128, 128)", NEVER
        if cell.zero != 0 and cell.scale != 16 / 32768:
            yield "a cell state other than (16/32768, 0)", NEVER

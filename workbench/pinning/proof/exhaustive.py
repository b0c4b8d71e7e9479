"""The proofs that try every case."""

from itertools import product
from math import prod

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.notebook import notebook
from kernels_ref.operand import Format
from kernels_ref.results import Result
from workbench.pinning.proof.agreement import Agreement, Operator, Unproved, agreed, margin_of
from workbench.pinning.proof.records import Method

MOST_CASES = 1 << 16
_WORKING = {
    "ADD": (
        ("double", "shift_first", "shift_down"),
        ("first input on the common scale", "second input on the common scale"),
    ),
    **dict.fromkeys(("MUL", "PRELU"), (("double", "double_m32"), ("m", "shift"))),
}
"""By operator, rules that can differ only in the steps that the kernel notes under these labels."""


def every_combination(operator: Operator) -> Agreement:
    """For an operator whose output element depends on one element of each input."""
    inputs = operator.op.inputs
    positions = [at for at, index in enumerate(inputs) if index not in inputs[:at]]
    axes = [operator.possible(at) for at in positions]
    if operator.op.code in ("SQRT", "RSQRT"):  # A negative input is an error in every runtime.
        axes[0] = axes[0][axes[0] >= Format(operator.input()).zero]
    if (cases := prod(map(len, axes))) > MOST_CASES:
        return _by_working(operator, axes, cases)
    result = operator.compute(dict(zip(positions, np.ix_(*axes), strict=True)))

    def describe(at: tuple[int, ...]) -> str:
        values = [str(axis[k]) for axis, k in zip(axes, at, strict=True)]
        return f"the {'input' if len(values) == 1 else 'pair'} {', '.join(values)}"

    return _agreement(operator, result, agreed(result, describe))


def every_row(softmax: Operator) -> Agreement:
    if (softmax.input().shape_signature or ())[-1:] == (-1,):
        raise Unproved("its rules differ, and its rows can have any length")
    values, depth = softmax.possible(), softmax.input().shape[-1]
    if len(values) ** depth > MOST_CASES:
        raise Unproved(f"its rules differ, and rows of {depth:,} are too many to try")
    rows = np.stack(np.meshgrid(*[values] * depth), axis=-1).reshape(-1, depth)
    result = softmax.compute({0: rows})
    return _agreement(softmax, result, agreed(result, lambda at: f"the row {rows[at[0]].tolist()}"))


def every_position(resize: Operator) -> Agreement:
    """A nearest-neighbour resize of an image whose pixels spell their own row and column."""
    x = resize.input()
    if resize.stored(1) is None or -1 in (x.shape_signature or ())[1:3]:
        raise Unproved("its sizes can change, and its rules pick other pixels at some sizes")
    places = np.stack([*np.indices(x.shape[1:3])], axis=-1).astype("<u4")
    result = resize.compute({0: places.view(x.dtype.numpy)[np.newaxis]})
    agreed(result, lambda at: f"the source of pixel {at[1]}, {at[2]}")
    return Agreement(Method.POSITIONS, tuple(result.rules))


def _agreement(operator: Operator, result: Result, values: Array) -> Agreement:
    margin = margin_of(result, values) if operator.output.is_quantized else None
    return Agreement(Method.EXHAUSTIVE, tuple(result.rules), margin)


def _by_working(operator: Operator, axes: list[Array], cases: int) -> Agreement:
    """Two int16 inputs have too many pairs, so the values that the kernel notes are compared.

    Those depend on one input at most, and the rules are one and the same from there on.
    """
    rules = tuple(operator.compute().rules)
    known, labels = _WORKING.get(operator.op.code, ((), ()))
    if not set(rules) <= set(known):
        raise Unproved(f"it has several rules, and {cases:,} pairs of inputs are too many to try")
    for position, values in enumerate(axes):
        result = operator.compute({position: values, 1 - position: axes[1 - position][:1]})
        first, *others = (_notes(result, rule) for rule in rules)
        for (rule, notes), label in product(zip(rules[1:], others, strict=True), labels):
            if np.any(notes[label] != first[label]):
                raise Unproved(f'{rules[0]} and {rule} differ in their "{label}"')
    return Agreement(Method.EXHAUSTIVE, rules)


def _notes(result: Result, rule: str) -> dict[str, Array]:
    with notebook() as notes:
        result.under(rule)
    return {label: np.asarray(value) for label, value in notes}

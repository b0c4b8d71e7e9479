"""The proofs that try every case."""

from math import prod

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.notebook import notebook
from kernels_ref.results import Result
from workbench.pinning.proof.agreement import Agreement, Operator, Unproved, agreed, margin_of
from workbench.pinning.proof.records import Method

MOST_CASES = 1 << 16
_ALIGNING = {"double", "shift_first", "shift_down"}
"""The rules of an ADD that differ only in how they bring each input to the common scale."""


def every_combination(operator: Operator) -> Agreement:
    """For an operator whose output element depends on one element of each input."""
    inputs = operator.op.inputs
    positions = [at for at, index in enumerate(inputs) if index not in inputs[:at]]
    axes = [operator.possible(at) for at in positions]
    if (cases := prod(map(len, axes))) > MOST_CASES:
        return _input_by_input(operator, axes, cases)
    result = operator.compute(dict(zip(positions, np.ix_(*axes), strict=True)))

    def describe(at: tuple[int, ...]) -> str:
        values = [str(axis[k]) for axis, k in zip(axes, at, strict=True)]
        return f"the {'input' if len(values) == 1 else 'pair'} {', '.join(values)}"

    return _agreement(operator, result, agreed(result, describe))


def every_row(softmax: Operator) -> Agreement:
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


def _input_by_input(operator: Operator, axes: list[Array], cases: int) -> Agreement:
    """Two int16 inputs. Sums are equal if their terms are, and each term has 65,536 cases."""
    rules = tuple(operator.compute().rules)
    if len(rules) == 1:
        return Agreement(Method.ONE_RULE, rules)
    is_sum = operator.op.code == "ADD" and operator.output.dtype is DType.INT16
    if not (is_sum and _ALIGNING.issuperset(rules)):
        raise Unproved(f"it has several rules, and {cases:,} pairs of inputs are too many to try")
    for position, values in enumerate(axes):
        result = operator.compute({position: values, 1 - position: axes[1 - position][:1]})
        first, *others = (_term(result, rule, position) for rule in rules)
        for rule, terms in zip(rules[1:], others, strict=True):
            if (unequal := terms != first).any():
                value = values[unequal.argmax()]
                raise Unproved(f"{rules[0]} and {rule} rescale the input {value} differently")
    return Agreement(Method.EXHAUSTIVE, rules)


def _term(result: Result, rule: str, position: int) -> Array:
    with notebook() as notes:
        result.under(rule)
    return np.asarray(dict(notes)[f"{('first', 'second')[position]} input on the common scale"])

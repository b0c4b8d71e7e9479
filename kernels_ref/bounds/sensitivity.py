"""How far an operator's outputs can move when its float inputs are known only to within bounds.

The kernel itself is the instrument: it is run again on the ends of the inputs' ranges. Which ends
are the worst depends on the kind of operator.
"""

from collections.abc import Iterable, Mapping
from itertools import product

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import ABSENT
from flatbuf.roles import LAYERS
from kernels_ref.errors import Unsupported
from kernels_ref.ops.movement.moved import Moved
from kernels_ref.results import Bounded, Result
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step, Values

# fmt: off
# No output falls when an input rises. The same holds for whatever only copies.
_RISING = {
    "ADD", "ADD_N", "AVERAGE_POOL_2D", "CAST", "CUMSUM", "MAXIMUM", "MAX_POOL_2D", "MEAN",
    "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SELECT",
    "SELECT_V2", "SUM",
}
# Elementwise, and monotone, convex or concave over a range as short as a rounding error.
_ELEMENTWISE = {
    "ABS", "COS", "DIV", "ELU", "EXP", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOG", "LOGISTIC", "MUL",
    "NEG", "POW", "PRELU", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "RSQRT", "SIN", "SQRT",
    "SQUARE", "SQUARED_DIFFERENCE", "SUB", "TANH",
}
# fmt: on
# Sums of products of the inputs.
_IGNORE_VALUES = {"RANK", "SHAPE", "ZEROS_LIKE"}


def carried_bounds(
    step: Step, values: Values, bounds: Values, results: Mapping[int, Result]
) -> dict[int, Array]:
    """The effect of `bounds` on each of the step's `results`, which came from `values`."""
    code, first = step.op.code, step.op.outputs[0]
    loose = {index: bounds[index] for index in step.op.inputs if index in bounds}
    if not loose or code in _IGNORE_VALUES:
        return {}
    if all(step.graph.tensors[index].dtype.is_float for index in results):
        if code in _RISING or all(isinstance(result, Moved) for result in results.values()):
            return _at_corners(step, values, loose, [[side] * len(loose) for side in (-1, 1)])
        if code in _ELEMENTWISE:
            return _at_corners(step, values, loose, product((-1, 1), repeat=len(loose)))
        if code in LAYERS and len(results[first].rules) == 1:  # No input is quantized.
            return {first: _through_products(step, values, loose)}
        if code in ("SOFTMAX", "LOG_SOFTMAX"):
            # A logit moves by at most this much against any other.
            worst = np.max(loose[step.op.inputs[0]], -1, keepdims=True)
            spread = 2 * abs(step.op.options.get("beta", 1)) * worst
            output = results[first].ideal()
            growth = output * np.expm1(spread) if code == "SOFTMAX" else spread
            return {first: np.broadcast_to(growth, output.shape)}
    kind = "dynamic-range " if code in LAYERS else ""
    raise Unsupported(f"no float bound can be carried through the {kind}{code} inside it")


def _at_corners(
    step: Step, values: Values, loose: Values, corners: Iterable[Iterable[int]]
) -> dict[int, Array]:
    def outputs(sides: Iterable[int]) -> dict[int, Array]:
        moved = zip(loose.items(), sides, strict=True)
        inputs = {i: values[i].astype(np.float64) + side * bound for (i, bound), side in moved}
        return {i: _unrounded(result) for i, result in step.compute({**values, **inputs}).items()}

    centre, ends = outputs([0] * len(loose)), [outputs(sides) for sides in corners]
    # An end outside the function's domain, or an infinity that stays one, moves nothing.
    return {
        index: np.fmax.reduce([np.abs(end[index] - value) for end in ends], initial=0)
        for index, value in centre.items()
    }


def _unrounded(result: Result) -> Array:
    if isinstance(result, Bounded):
        return np.asarray(result.estimate(BASELINE).value)
    return result.ideal()


def _through_products(step: Step, values: Values, loose: Values) -> Array:
    """Σ (|a| + Δa)(|b| + Δb) − Σ |a||b|."""
    floats = [i for i in step.op.inputs if i != ABSENT and step.graph.tensors[i].dtype.is_float]

    def magnitude(widening: Values) -> Array:
        sizes = {i: np.abs(values[i], dtype=np.float64) + widening.get(i, 0) for i in floats}
        unfolded = Step(step.call.model, step.graph, step.index, constants={})
        return unfolded.compute({**values, **sizes})[step.op.outputs[0]].ideal()

    return np.asarray(magnitude(loose) - magnitude({}))

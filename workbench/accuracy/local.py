"""One operator's error on clean inputs, and its split.

With f the float operator, x its inputs in the float model, and hats for the quantized forms:

    f(x, w)  →  f(x̂, w)  →  f(x̂, ŵ)  →  clamped to the output's range  →  the stored result
         input        weights      clipping                       output

Each part is the difference across its arrow, so the four add up to the local error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Tensor
from kernels_ref.executor import Trace
from kernels_ref.operand import activation_range
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.accuracy.pairing import Pair, activation_of
from workbench.accuracy.reals import (
    is_packed,
    is_real,
    reach,
    real_constant,
    to_real,
    to_stored,
)
from workbench.reports.figures import Part


@dataclass(frozen=True, eq=False)
class LocalError:
    index: int
    clean: Array
    result: Array
    own: dict[Part, Array]
    """What this operator adds. Input rounding is its own only if it quantizes as it runs."""
    inherited: Array | None = None
    """What comes of storing its inputs, which is the doing of whatever produced them."""

    def part(self, name: Part) -> Array:
        error = self.own[name] if name in self.own else np.zeros_like(self.clean)
        if name == "input_rounding" and self.inherited is not None:
            error = error + self.inherited
        return error


def input_error(index: int, tensor: Tensor, clean: Array) -> LocalError:
    """Of storing one of the model's inputs."""
    real = clean.astype(np.float64)
    result = to_real(tensor, to_stored(tensor, clean))
    return LocalError(index, real, result, _storing(tensor, real, result))


def state_error(index: int, tensor: Tensor, clean: Array) -> LocalError:
    """A variable's rounding is the doing of whatever was stored in it."""
    stored = input_error(index, tensor, clean)
    own: dict[Part, Array] = {"output_rounding": np.zeros_like(stored.clean)}
    return replace(stored, own=own, inherited=stored.result - stored.clean)


class LocalRun:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self._step = step = pair.step
        self._constants = {i: step.constants[i] for i in step.op.inputs if i in step.constants}

    def errors(self, clean: Trace, samples: int) -> Iterator[LocalError]:
        """For each output that holds real numbers. `clean` is the float model's trace."""
        pair, tensors = self.pair, self._step.graph.tensors
        if not (outputs := [index for index in pair.outputs if is_real(tensors[index])]):
            return
        if self._step.op.code == "READ_VARIABLE":
            yield from (state_error(i, tensors[i], clean.values[pair.outputs[i]]) for i in outputs)
            return
        stored, rounded = self._inputs(clean.values)
        outcomes = self._step.evaluate(stored, samples)
        from_rounded = self._in_float(rounded, clean.values, samples)
        unpacked = self._unpacked.evaluate(stored, samples) if self._unpacked else {}
        for index in outputs:
            tensor, partner = tensors[index], pair.outputs[index]
            real, noisy = (x[partner].astype(np.float64) for x in (clean.values, from_rounded))
            result = to_real(tensor, outcomes[index].baseline)
            own: dict[Part, Array] = {}
            exact = noisy
            if unpacked:
                exact = unpacked[index].baseline.astype(np.float64)
                own["input_rounding"] = result - exact
            elif any(is_real(constant.tensor) for constant in self._constants.values()):
                exact = self._unrounded(tensor, outcomes[index])
            if exact is not noisy:
                own["weight_rounding"] = exact - noisy
            if not unpacked:
                own |= _storing(tensor, exact, result)
            yield LocalError(index, real, result, own, noisy - real)

    def _inputs(self, clean: Values) -> tuple[Values, Values]:
        """As the quantized operator takes them, and those values again as the float one does."""
        stored, rounded = {}, {}
        for ours, theirs in self.pair.inputs.items():
            tensor, values = self._step.graph.tensors[ours], clean[theirs]
            stored[ours] = to_stored(tensor, values)
            if tensor.is_quantized or stored[ours].dtype != values.dtype:
                rounded[theirs] = to_real(tensor, stored[ours]).astype(values.dtype)
        return stored, rounded

    def _in_float(self, rounded: Values, clean: Values, samples: int) -> Values:
        values = {**clean, **rounded}
        for step in self.pair.partners if rounded else ():
            outcomes = step.evaluate(values, samples)
            values |= {index: outcomes[index].baseline for index in step.op.outputs}
        return values

    def _unrounded(self, tensor: Tensor, outcome: Outcome) -> Array:
        if not tensor.is_quantized:
            return outcome.baseline.astype(np.float64)
        activation = activation_of(self.pair.partners[-1].op) if self.pair.partners else "NONE"
        return np.asarray(np.clip(to_real(tensor, outcome.ideal()), *activation_range(activation)))

    @cached_property
    def _unpacked(self) -> Step | None:
        """For a dynamic-range operator: the same in float, with its weights dequantized."""
        step, tensors = self._step, self._step.graph.tensors
        packed = {i: weights for i, weights in self._constants.items() if is_packed(weights.tensor)}
        computed = [tensors[index].dtype for index in (*step.needs, *step.op.outputs)]
        if not (packed and step.needs and all(dtype.is_float for dtype in computed)):
            return None
        return step.altered(
            {
                index: replace(
                    weights.tensor,
                    dtype=DType.FLOAT32,
                    quant=None,
                    data=real_constant(step.graph, weights).astype(np.float32),
                )
                for index, weights in packed.items()
            }
        )


def _storing(tensor: Tensor, exact: Array, result: Array) -> dict[Part, Array]:
    clamped = np.clip(exact, *reach(tensor))
    return {"clipping": clamped - exact, "output_rounding": result - clamped}

"""LOCAL_RESPONSE_NORMALIZATION: each value is damped by the energy of the channels around it."""

import numpy as np

from kernels_ref.bounds.propagation import exactly, monotone, product
from kernels_ref.bounds.roundoff import UNIT, sum_bound
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded, Estimate


@kernel("LOCAL_RESPONSE_NORMALIZATION", types=FLOAT, stacks=True)
def local_response_normalization(call: Call, x: Operand) -> Bounded:
    radius, bias, alpha, beta = (call.options[name] for name in ("radius", "bias", "alpha", "beta"))
    energy, channels = alpha * x.real() ** 2, np.arange(x.shape[-1])
    nearby = energy @ (np.abs(channels[:, None] - channels) <= radius)
    # A sliding sum adds every channel and takes it off again, and keeps the errors of them all.
    magnitude = abs(bias) + np.abs(energy).sum(-1, keepdims=True)
    base = Estimate(bias + nearby, sum_bound(magnitude, 2 * len(channels), extra=2))
    power = monotone(lambda value: value**-beta, base)
    y = product(exactly(x.values), Estimate(power.value, power.bound + 8 * UNIT * power.value))
    return Bounded.of(call.output, y.value, y.bound)

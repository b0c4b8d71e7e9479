"""Division on 32-bit Arm, whose vector unit has none (pdiv in Eigen's NEON/PacketMath.h)."""

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.results import Estimate

RECIP_STEP = "recip_step"
RECIP_STEP_RULE = {RECIP_STEP: "divides by a reciprocal estimate and one Newton step (32-bit Arm)"}

SHORTFALL = 8.2e-6
"""How far below the true reciprocal that falls at most: the square of the estimate's error."""


def stepped(exact: Estimate, share: Array) -> Estimate:
    """`share` is the part of the result that is proportional to the reciprocal."""
    half = share * SHORTFALL / 2
    return Estimate(exact.value - half, exact.bound + np.abs(half))

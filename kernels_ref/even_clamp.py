"""XNNPACK's clamp, which is one step off LiteRT's where an activation's end falls on a tie."""

import numpy as np

from kernels_ref.operand import Format, activation_range


class EvenClamped(Format):
    """An output whose limits come from xnn_qs8_quantize: zero point added, then ties to even."""

    def limits(self, activation: str = "NONE") -> tuple[int, int]:
        ends = np.array(activation_range(activation), np.float32) / self.scale + self.zero
        low, high = np.rint(np.clip(ends, *self.dtype.limits))
        return int(low), int(high)

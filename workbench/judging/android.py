"""The accuracy that Android's compatibility tests ask of a driver, for one operator.

The figures are those of AOSP's TestRandomGraph.cpp.
"""

from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Tensor

_FEWEST_FOR_MEANS = 10


@dataclass(frozen=True)
class Limits:
    absolute: float
    relative: float
    bias: float
    mse: float

    def breach(self, expected: Array, observed: Array) -> str | None:
        """Which limit some sample breaks."""
        is_float = expected.dtype.kind == "f"
        want, got = (x.reshape(len(x), -1).astype(np.float64) for x in (expected, observed))
        # What is not finite must be identical, which the caller sees to.
        want, got = (np.where(np.isfinite(want), x, 0) for x in (want, got))
        error = got - want
        if (np.abs(error) > self.absolute + self.relative * np.abs(want)).any():
            return f"an error of {np.abs(error).max():.3g} is over Android's limit"
        if error.shape[1] < _FEWEST_FOR_MEANS:
            return None
        error = error / np.maximum(np.abs(want), 1) if is_float else error
        means = ("bias", error, self.bias), ("mean squared error", error**2, self.mse)
        for name, terms, limit in means:
            if (worst := np.abs(terms.mean(axis=1)).max(initial=0)) > limit:
                return f"a {name} of {worst:.3g} is over Android's limit of {limit:g}"
        return None


# For quantized, float32 and float16 outputs.
_STRICT = Limits(1, 0, 0.1, 0.1), Limits(1e-6, 1e-6, 1e-7, 1e-10), Limits(1e-3, 1e-3, 1e-4, 1e-8)
_MEDIUM = Limits(2, 0, 1.2, 1.2), Limits(1e-5, 1e-5, 1e-6, 1e-8), Limits(1e-2, 1e-2, 1e-3, 1e-5)
_RELAXED = Limits(10, 0, 1.5, 1.5), Limits(1e-3, 1e-3, 3e-5, 1e-6), Limits(1, 1, 5e-3, 1e-3)
_CONVOLUTION = Limits(10, 0, 1.5, 1.5), Limits(2e-2, 2e-2, 4e-4, 1e-5), Limits(1, 1, 5e-2, 1e-2)
_PLAIN_INTEGERS = Limits(1, 0, 0, 0)

_CLASSES = {
    _STRICT: """ARG_MAX ARG_MIN BATCH_TO_SPACE_ND DEPTH_TO_SPACE EMBEDDING_LOOKUP EXPAND_DIMS FILL
        GATHER HASHTABLE_LOOKUP MIRROR_PAD PACK PAD PADV2 RANK RESHAPE SELECT SELECT_V2 SLICE
        SPACE_TO_BATCH_ND SPACE_TO_DEPTH SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK""",
    _RELAXED: """AVERAGE_POOL_2D DIV EXP FULLY_CONNECTED L2_NORMALIZATION L2_POOL_2D
        LOCAL_RESPONSE_NORMALIZATION LOG LOGISTIC LOG_SOFTMAX MAX_POOL_2D MEAN POW REDUCE_MAX
        REDUCE_MIN REDUCE_PROD RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SIN SOFTMAX SQRT SUM
        TANH""",
    _CONVOLUTION: "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV",
}
_BY_OPERATOR = {code: limits for limits, codes in _CLASSES.items() for code in codes.split()}


def android_limits(code: str, output: Tensor) -> Limits:
    quantized, float32, float16 = _BY_OPERATOR.get(code, _MEDIUM)
    if output.dtype.is_float:
        return float16 if output.dtype is DType.FLOAT16 else float32
    return quantized if output.is_quantized else _PLAIN_INTEGERS

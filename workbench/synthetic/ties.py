"""Layers crafted so that each output element, over the samples, tells the five rules apart.

Random data separates `single`, `fp32` and `fp64` in about one element in a million. Here a sample
holds one value throughout and each channel's weights sum to 1, so the accumulator is that value
plus the bias, and the samples sweep it across several ties of both signs. The multiplier lies a
hair off a small fraction, so that each number format errs to its own side of a tie.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Model, Quant
from kernels_ref.layout.windows import Span
from kernels_ref.registry import kernels
from kernels_ref.rounding import Multiplier
from kernels_ref.rules import LAYER_RULES, USUAL_RULES
from kernels_ref.step import Values
from workbench.synthetic import layers
from workbench.synthetic.layers import Geometry, Port, layer_model

_REACH = 29
"""Every channel's accumulator takes each value from −_REACH to _REACH."""
_SPREAD = 2
"""The largest bias. It moves the ties to different samples in neighbouring channels."""
_USUAL_RULES = (*USUAL_RULES, "double_p32", "double_up_p32", "single_p32")
_ZERO_POINTS = {DType.INT8: (-3, 0, 5), DType.UINT8: (125, 128, 133), DType.INT16: (0, 0, 0)}
"""Of the input, the weights and the output."""


def tie_geometry(
    code: str, channels: int, size: tuple[int, int] = (1, 1), *, depth: int = 16, taps: int = 1
) -> Geometry:
    """A layer without padding that has `size` output pixels, or as many rows.

    A convolution's filter is `taps` by `taps`. For TRANSPOSE_CONV that is also the stride, and
    `size` counts input pixels.
    """
    height, width = size
    span = Span(taps)
    image = (1, height + taps - 1, width + taps - 1)
    match code:
        case "CONV_2D":
            return layers.conv((*image, depth), channels, span, span)
        case "DEPTHWISE_CONV_2D":
            return layers.depthwise_conv((*image, channels), 1, span, span)
        case "TRANSPOSE_CONV":
            output, tile = (1, height * taps, width * taps, channels), Span(taps, stride=taps)
            return layers.transpose_conv(output, depth, tile, tile)
        case "FULLY_CONNECTED":
            return layers.fully_connected((height * width,), depth, channels)
        case "BATCH_MATMUL":
            return layers.batch_matmul((1, height * width, depth), (1, depth, channels))
    raise ValueError(f"{code} does not sum products")


def near_ties(
    geometry: Geometry,
    dtype: DType = DType.INT8,
    *,
    per_channel: bool = True,
    bias_type: DType = DType.INT32,
    rules: Sequence[str] = _USUAL_RULES,
) -> tuple[Model, Values]:
    """The model and its samples. uint8 and BATCH_MATMUL are always quantized per tensor.

    Every output must see a whole filter, as in `tie_geometry`. No one layer tells `single24` from
    all five rules, so where several rules fit, name those as `rules` for a second layer.
    """
    has_bias = geometry.code != "BATCH_MATMUL"
    per_channel &= has_bias and dtype is not DType.UINT8
    zero_x, zero_w, zero_y = _ZERO_POINTS[dtype]
    scale_x, scale_w, scale_y = _scales(tuple(rules), halvings=int(per_channel))
    scales = scale_w / 2 ** (np.arange(geometry.channels if per_channel else 1) % 2)
    weights = Port(
        DType.UINT8 if dtype is DType.UINT8 else DType.INT8,
        Quant.of(scales, zero_w, geometry.channel_axis),
        _summing_to_one(geometry) + zero_w,
    )
    offsets = np.arange(geometry.channels) % (2 * _SPREAD + 1) - _SPREAD
    bias = Port(bias_type, Quant.of(scales * scale_x), offsets) if has_bias else None
    if dtype is DType.INT16 and geometry.code not in ("DEPTHWISE_CONV_2D", "BATCH_MATMUL"):
        geometry = geometry.with_options(quantized_bias_type=bias_type)
    x = Port(dtype, Quant.of(scale_x, zero_x))
    y = Port(dtype, Quant.of(scale_y, zero_y))
    sweep = np.arange(-_REACH - _SPREAD, _REACH + _SPREAD + 1) + zero_x
    samples = np.multiply.outer(sweep, np.ones(geometry.input, np.int64)).astype(dtype.numpy)
    return layer_model(geometry, x, weights, bias, y), {0: samples}


def _summing_to_one(geometry: Geometry) -> Array:
    """Small weights of both signs. Those that meet in one output sum to 1."""
    weights = np.random.default_rng(0).integers(-3, 4, geometry.weights)
    terms = np.moveaxis(weights, geometry.channel_axis, 0)
    shape = terms.shape
    meeting = geometry.weights[3] if geometry.code == "TRANSPOSE_CONV" else geometry.depth
    terms = terms.reshape(-1, meeting).copy()
    half = (meeting - 1) // 2
    terms[:, 0], terms[:, 1 + half :] = 1, 0
    terms[:, 1 + half : 1 + 2 * half] = -terms[:, 1 : 1 + half]
    return np.moveaxis(terms.reshape(shape), 0, geometry.channel_axis)


@cache
def _scales(rules: tuple[str, ...], halvings: int) -> tuple[np.float32, np.float32, np.float32]:
    """The scales of the input, the weights and the output that tell the most rules apart.

    They must also do so with the weights' scale halved, up to `halvings` times.
    """
    kernels()  # They register the rules.
    x, w, y = _candidates()
    score = np.zeros(len(x))
    for scale in (w / 2**n for n in range(halvings + 1)):
        outputs = [_swept(rule, x, scale, y) for rule in rules]
        # A rule counts if it differs from all before it, and for more than all after it together.
        for at, output in enumerate(outputs):
            is_new = np.all([(output != other).any(axis=0) for other in outputs[:at]], axis=0)
            score += is_new * 4.0**-at
    best = score.argmax()
    return x[best], w[best], y[best]


def _swept(rule: str, x: Array, w: Array, y: Array) -> Array:
    """[accumulator, candidate]."""
    accumulators = np.arange(-_REACH, _REACH + 1)[:, np.newaxis]
    return LAYER_RULES[rule](accumulators, Multiplier.between(x, w, y))


def _candidates() -> tuple[Array, Array, Array]:
    """Scales whose multiplier is nearer to a small fraction than 32 bits can tell."""
    rng = np.random.default_rng(0)
    x, w = rng.uniform(0.05, 0.1, (2, 50_000)).astype(np.float32)
    fraction = rng.choice([1 / 4, 3 / 8, 1 / 6, 3 / 10, 5 / 12, 3 / 14], len(x))
    y = (x.astype(np.float64) * w / fraction).astype(np.float32)
    is_near = np.abs(Multiplier.between(x, w, y).real / fraction - 1) < 2.0**-32
    return x[is_near], w[is_near], y[is_near]

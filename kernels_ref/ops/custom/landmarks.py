"""MediaPipe's attention operators, version 2: a crop that follows landmarks, and the way back.

They follow MediaPipe's source. No runtime here has them, so they have no oracle.
"""

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.bounds.roundoff import rounding_bound, sum_bound
from kernels_ref.errors import Unsupported
from kernels_ref.layout.axes import IMAGE, require_axes
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.custom.options import named_options
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded

_SIZE = ("output_width", "output_height")
_MATRIX_ROUNDINGS = 64
"""An angle of up to 2π, its sine and cosine, and a rotation there and back, each at its worst."""


@kernel("CUSTOM:Landmarks2TransformMatrix", types=FLOAT)
def crop_matrix(call: Call, landmarks: Operand) -> Bounded:
    """From a crop's pixels to the image: the box around some landmarks, turned to level two."""
    _check_version(call)
    names = ("left_rotation_idx", "right_rotation_idx", "target_rotation_radians")
    options = named_options(call.op, *names, "scale_x", "scale_y", *_SIZE)
    left, right, target = (options[name] for name in names)
    points = landmarks.real().reshape(-1, 3)[:, :2]
    angle = target - np.arctan2(*(points[right] - points[left])[::-1])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    chosen = points[list(options.get("subset_idxs", ()))]
    low, high = (chosen @ turn.T).min(0), (chosen @ turn.T).max(0)
    scale = np.array([options["scale_x"], options["scale_y"]])
    size = np.array([options[name] for name in _SIZE])
    matrix, reach = np.eye(4), np.zeros((4, 4))
    matrix[:2, :2] = turn.T * (scale * (high - low) / size)
    matrix[:2, 3] = turn.T @ (low + high) / 2 - matrix[:2, :2] @ size / 2
    furthest = np.abs(chosen).sum(1).max()
    reach[:2, :2], reach[:2, 3] = furthest * scale / size, furthest * (1 + scale.sum())
    return Bounded.of(call.output, matrix[None], rounding_bound(reach[None], _MATRIX_ROUNDINGS))


@kernel("CUSTOM:TransformLandmarks", types={0: FLOAT, 1: FLOAT})
def transform_landmarks(call: Call, landmarks: Operand, matrix: Operand) -> Bounded:
    """x and y are transformed, and z stays."""
    _check_version(call)
    value, bound = landmarks.real(), np.zeros(landmarks.shape)
    value[..., :2], bound[..., :2] = _transformed(value[..., :2], matrix)
    return Bounded.of(call.output, value, bound)


@kernel("CUSTOM:TransformTensorBilinear", types={0: FLOAT, 1: FLOAT})
def crop(call: Call, x: Operand, matrix: Operand) -> Bounded:
    """Each pixel's centre is looked up in `x`. Past the outermost centres it is zero."""
    _check_version(call)
    require_axes(x, *IMAGE)
    options = named_options(call.op, *_SIZE)
    pixels = np.stack(np.meshgrid(*(np.arange(options[name]) for name in _SIZE)), -1)
    places, drift = _transformed(pixels + 0.5, matrix)
    places, last = places - 0.5, np.array(x.shape[2:0:-1]) - 1
    (image,) = x.real()
    blended = _blended(image, np.clip(np.nan_to_num(places), 0, last))
    is_inside = ((places >= 0) & (places <= last)).all(-1, keepdims=True)
    is_on_edge = (np.minimum(abs(places), abs(places - last)) <= drift).any(-1, keepdims=True)
    # Moving by a pixel changes the result by at most twice the channel's peak.
    peak = np.abs(image).max((0, 1))
    bound = 2 * peak * drift.sum(-1, keepdims=True) + sum_bound(peak, 4, extra=3)
    bound += abs(blended) * is_on_edge
    return Bounded.of(call.output, (blended * is_inside)[None], bound[None])


def _transformed(points: Array, matrix: Operand) -> tuple[Array, Array]:
    """The points as (x, y), and a bound that allows for a shift of half a pixel."""
    rows = matrix.real().reshape(4, 4)[:2]
    linear, shift = rows[:, :2].T, rows[:, 3]
    magnitude = abs(points) @ abs(linear) + abs(shift) + 0.5
    return points @ linear + shift, sum_bound(magnitude, 4, extra=2)


def _blended(image: Array, places: Array) -> Array:
    padded = np.pad(image, [(0, 1), (0, 1), (0, 0)])
    column, row = np.moveaxis(places.astype(int), -1, 0)
    across, down = np.split(places % 1, 2, -1)
    upper, lower = (
        padded[at, column] * (1 - across) + padded[at, column + 1] * across for at in (row, row + 1)
    )
    return np.asarray(upper * (1 - down) + lower * down)


def _check_version(call: Call) -> None:
    if call.op.version != 2:
        raise Unsupported(f"only version 2 of {call.op.custom_code} has a reference kernel")

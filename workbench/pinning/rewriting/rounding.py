"""Rounding weights a second time with as little harm as can be had without samples."""

import numpy as np

from flatbuf.dtype import Array
from workbench.pinning.rewriting.multipliers import Form

_CHOICES, _CHOICE_RATIO = 16, 1.006


def best_fit(
    rows: Array, multipliers: Array, least: Array, form: Form, per_channel: bool
) -> tuple[Array, Array]:
    """Of a few of the form's multipliers from `least` up, the one whose grid suits the weights.

    The first is seldom the best: halving weights at an unchanged scale puts every odd one on a tie.
    """
    choices, errors = [form.at_least(least)[0]], []
    while len(choices) < _CHOICES:
        choices.append(form.at_least(choices[-1] * _CHOICE_RATIO)[0])
    for choice in choices:
        unit = choice * form.spacing
        misses = rows * (multipliers / unit).astype(np.float32)[:, None]
        misses -= np.rint(misses)
        errors.append(np.square(misses, out=misses).sum(axis=1) * unit**2)
    totals = np.array(errors) if per_channel else np.sum(errors, axis=1, keepdims=True)
    return form.at_least(np.take_along_axis(np.array(choices), totals.argmin(axis=0)[None], 0)[0])


def nearest_with(values: Array, spacing: Array | int, remainders: Array) -> Array:
    """The nearest integers that leave these remainders when divided by `spacing`."""
    return np.asarray(np.rint((values - remainders) / spacing) * spacing + remainders)


def balanced(rows: Array, taps: int = 1) -> Array:
    """Rounded so that errors cancel where inputs are alike. Each row is [taps, input channels].

    They cancel over the taps of one input channel, and over a row's positive values and its
    negative. Plain rounding would shift a layer's mean, and lower its gain.
    """
    rounded = np.rint(rows)
    if 1 < taps < rows.shape[1]:
        kernels = rows.reshape(len(rows), taps, -1).swapaxes(1, 2).reshape(-1, taps)
        whole = np.rint(kernels)
        _turn(whole, kernels - whole, np.zeros((len(whole), 1), rows.dtype))
        rounded = whole.reshape(len(rows), -1, taps).swapaxes(1, 2).reshape(rows.shape)
    errors, excess = rows - rounded, np.zeros((len(rows), 1), rows.dtype)
    for side in (rows > 0, rows < 0):
        excess = _turn(rounded, errors * side, excess)
    return np.asarray(rounded)


def _turn(rounded: Array, errors: Array, carried: Array) -> Array:
    """Round the nearest cases the other way until each row's errors cancel. Returns the rest."""
    excess = carried + errors.sum(axis=1, keepdims=True)
    direction = np.sign(excess)
    gains = errors * direction
    turns = np.minimum(np.rint(np.abs(excess)), (gains > 0).sum(axis=1, keepdims=True))
    order = np.argsort(-gains, axis=1, kind="stable")[:, : int(turns.max())]
    rows, ranks = np.nonzero(np.arange(order.shape[1]) < turns)
    rounded[rows, order[rows, ranks]] += direction[rows, 0]
    return np.asarray(excess - turns * direction)

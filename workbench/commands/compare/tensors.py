"""How one tensor differs from another: in its type and scales, or in its values."""

from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.linear.blocks import block_size
from workbench.support.text import count, percent

Difference = tuple[str, float]
"""In words, and its size from 0 to 1."""


def format_difference(old: Tensor, new: Tensor) -> Difference | None:
    found = list(_format_differences(old, new))
    return (", ".join(text for text, _ in found), max(s for _, s in found)) if found else None


def _format_differences(old: Tensor, new: Tensor) -> Iterator[Difference]:
    if old.dtype is not new.dtype:
        yield f"{old.dtype} -> {new.dtype}", 1
    if (old.sparsity is None) != (new.sparsity is None):
        yield "sparse" if new.sparsity else "dense", 1
    if block_size(old) != block_size(new):
        yield f"{_granularity(old)} -> {_granularity(new)}", 1
    elif not (old.quant and new.quant and old.is_quantized and new.is_quantized):
        if new.is_quantized and new.quant and new.quant.scale.size == 1:
            yield f"scale {new.quant.scale[0]:.4g}, zero point {new.quant.zero_point.sum()}", 1
        elif old.dtype is new.dtype and old.is_quantized != new.is_quantized:
            yield f"{_granularity(old)} -> {_granularity(new)}", 1
    elif old.quant.scale.size != new.quant.scale.size:
        yield f"{_granularity(old)} -> {_granularity(new)}", 1
    else:
        yield from _scales(old.quant.scale, new.quant.scale)
        yield from _zero_points(old.quant.zero_point, new.quant.zero_point)
        if old.quant.scale.size > 1 and old.quant.dimension != new.quant.dimension:
            yield f"scales along axis {old.quant.dimension} -> {new.quant.dimension}", 1


def _granularity(tensor: Tensor) -> str:
    if size := block_size(tensor):
        return f"a scale for each {size} values"
    return count(tensor.quant.scale.size if tensor.quant else 0, "scale")


def _scales(old: Array, new: Array) -> Iterator[Difference]:
    if not (changed := (old != new) & ~(np.isnan(old) & np.isnan(new))).any():
        return
    ratios = new[changed].astype(np.float64) / old[changed]
    size = float(np.nan_to_num(1 - np.minimum(ratios, 1 / ratios).min(), nan=1).clip(0, 1))
    if old.size == 1:
        digits = next(n for n in range(4, 10) if f"{old[0]:.{n}g}" != f"{new[0]:.{n}g}")
        yield f"scale {old[0]:.{digits}g} -> {new[0]:.{digits}g}", size
    else:
        span = " to ".join(dict.fromkeys(f"{x:.4g}" for x in (ratios.min(), ratios.max())))
        yield f"{changed.sum():,} of {old.size:,} scales × {span}", size


def _zero_points(old: Array, new: Array) -> Iterator[Difference]:
    if not (old.any() or new.any()) or np.array_equal(old, new):
        return
    if max(old.size, new.size) == 1:
        yield f"zero point {old.sum()} -> {new.sum()}", min(1, abs(old.sum() - new.sum()) / 256)
    else:
        yield "other zero points", 1


def value_difference(old: Array, new: Array, slack: Array | float) -> Difference | None:
    """Of real values. `slack` is how far apart two roundings of one value may lie."""
    apart = np.where((old == new) | (np.isnan(old) & np.isnan(new)), 0, np.abs(new - old))
    if not (changed := ~(apart <= slack)).any():
        return None
    if old.size == 1:
        return f"{old.item():.7g} -> {new.item():.7g}", 1
    usable = np.isfinite(apart) & np.isfinite(old)
    size = np.linalg.norm(apart[usable]) / np.linalg.norm(old[usable]) if usable.all() else np.inf
    how = f", by {percent(float(size))} (rms)" if np.isfinite(size) else ""
    return f"{changed.sum():,} of {old.size:,} values differ{how}", float(min(1, size))

"""The one model type. Tensors are referred to by index, since real files repeat or omit names."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array, DType, Shape

ABSENT = -1
"""The tensor index of an optional input that is left out."""

NEWER_CODE = "BUILTIN_"
"""Followed by its number, the code of an operator that is newer than our schema."""

_SURROGATE = re.compile("[\udc80-\udcff]")

Options = Mapping[str, Any]
"""An operator's options under the schema's field names, such as `fused_activation_function`.

Every field is present. Enums are their member's name ("SAME", "RELU6"), vectors are tuples,
and floats hold float32 values.
"""


@dataclass(frozen=True, eq=False)
class Blocks:
    """Blockwise quantization: the scales and zero points are tensors of the same graph."""

    scales: int
    zero_points: int
    size: int
    shape: Shape = ()
    axes: tuple[int, ...] | None = None
    """The quantized dimensions, if the schema's table is MultiAxisQuantization."""


@dataclass(frozen=True, eq=False)
class Quant:
    """real = scale · (stored − zero_point), with one pair per tensor or per channel."""

    scale: Array = field(default_factory=lambda: np.empty(0, np.float32))
    zero_point: Array = field(default_factory=lambda: np.empty(0, np.int64))
    dimension: int = 0
    min: Array = field(default_factory=lambda: np.empty(0, np.float32))
    max: Array = field(default_factory=lambda: np.empty(0, np.float32))
    blocks: Blocks | None = None
    custom: bytes | None = None

    @classmethod
    def of(cls, scale: ArrayLike, zero_point: ArrayLike = 0, dimension: int = 0) -> Self:
        scales = np.asarray(scale, np.float32).reshape(-1)
        return cls(scales, np.full(scales.shape, zero_point, np.int64), dimension)


@dataclass(frozen=True, eq=False)
class SparseDimension:
    """A dense dimension of `dense_size`, or a CSR one. The arrays keep their stored type."""

    format: str = "DENSE"
    dense_size: int = 0
    segments: Array | None = None
    indices: Array | None = None


@dataclass(frozen=True, eq=False)
class Sparsity:
    traversal_order: tuple[int, ...] = ()
    block_map: tuple[int, ...] = ()
    dimensions: tuple[SparseDimension, ...] = ()


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    """Bytes that are not UTF-8 are surrogate escapes, here and in every other name."""
    dtype: DType
    shape: Shape
    data: Array | None = None
    """A constant's values as `dtype.numpy`, in `shape`; flat if sparse or of another count."""
    quant: Quant | None = None
    is_variable: bool = False
    shape_signature: Shape | None = None
    """`shape` with -1 where a size may change."""
    has_rank: bool = False
    sparsity: Sparsity | None = None
    drawn: Array | None = None
    """The real values that `data` was quantized from, if a recipe gave them. Never stored."""
    variants: tuple["Tensor", ...] = ()
    """The types and shapes inside a VARIANT tensor."""

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_quantized(self) -> bool:
        return self.dtype.is_integer and self.quant is not None and self.quant.scale.size > 0


@dataclass(frozen=True, eq=False)
class Op:
    code: str
    """The schema's name for the operator: "CONV_2D", or "CUSTOM" with a `custom_code`."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Options = field(default_factory=dict)
    options_type: str | None = None
    """The schema's table for `options`, such as "Conv2DOptions"; None if the file has none."""
    version: int = 1
    custom_code: str | None = None
    custom_options: bytes = b""
    intermediates: tuple[int, ...] = ()
    mutating_inputs: tuple[bool, ...] = ()
    debug_index: int = -1
    """The operator's entry in the converter's debug metadata."""

    @property
    def label(self) -> str:
        return f"CUSTOM:{self.custom_code}" if self.code == "CUSTOM" else self.code


@dataclass(frozen=True, eq=False)
class Graph:
    tensors: tuple[Tensor, ...]
    ops: tuple[Op, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    name: str = "main"
    debug_index: int = -1

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Each tensor's name in tensor files and options: NAME#INDEX if empty or repeated."""
        uses = Counter(tensor.name for tensor in self.tensors)
        return tuple(
            _storable(tensor.name) + ("" if tensor.name and uses[tensor.name] == 1 else f"#{index}")
            for index, tensor in enumerate(self.tensors)
        )

    @cached_property
    def producers(self) -> Mapping[int, int]:
        """The index of the operator that produces each computed tensor."""
        return {out: index for index, op in enumerate(self.ops) for out in op.outputs}

    @cached_property
    def constants(self) -> frozenset[int]:
        """The tensors whose values are in the file, and that nothing feeds or writes."""
        changing = {*self.inputs, *self.producers}
        return frozenset(
            index
            for index, tensor in enumerate(self.tensors)
            if tensor.data is not None and not tensor.is_variable and index not in changing
        )

    @cached_property
    def folded(self) -> frozenset[int]:
        """The tensors that only unpack a constant. They count as constants themselves."""
        found: set[int] = set()
        for op in self.ops:
            unpacks = op.code in ("DEQUANTIZE", "DENSIFY") and len(op.inputs) == 1
            if unpacks and (op.inputs[0] in self.constants or op.inputs[0] in found):
                found.update(set(op.outputs) - set(self.outputs))
        return frozenset(found)


@dataclass(frozen=True, eq=False)
class Signature:
    key: str
    graph: int
    inputs: tuple[tuple[str, int], ...]
    outputs: tuple[tuple[str, int], ...]


@dataclass(frozen=True, eq=False)
class Model:
    graphs: tuple[Graph, ...]
    signatures: tuple[Signature, ...] = ()
    metadata: tuple[tuple[str, bytes], ...] = ()
    description: str = ""
    external_data: bool = False
    """Whether the constants are stored after the flatbuffer (a recipe's `ext_offset`)."""
    unnamed_metadata: tuple[bytes, ...] = ()
    """The schema's deprecated `metadata_buffer`."""
    uncarried: tuple[str, ...] = ()
    """What the file held and this type cannot. Such a model can be read, but not rewritten."""
    attachments: tuple[tuple[str, bytes], ...] = ()
    """Files such as labels, which TFLite's metadata tools append to a model as a zip archive."""
    side_folder: Path | None = None
    side_files: tuple[Path, ...] = ()
    """The files in `side_folder` that held some constants. Writing the model puts those inside."""


def with_cropped_scales(tensor: Tensor, axis: int, keep: slice) -> Tensor:
    quant = tensor.quant
    if quant is None or (quant.dimension != axis and len(tensor.shape) > 1):
        return tensor
    rows = {name: getattr(quant, name) for name in ("scale", "zero_point", "min", "max")}
    kept = {name: row[keep] for name, row in rows.items() if row.size == tensor.shape[axis] > 1}
    return replace(tensor, quant=replace(quant, **kept))


def _storable(name: str) -> str:
    """Tensor files cannot hold surrogates, so there high bytes are private-use characters."""
    if not _SURROGATE.search(name):
        return name
    raw = name.encode(errors="surrogateescape")
    return "".join(chr(byte if byte < 0x80 else 0x10FE00 + byte) for byte in raw)

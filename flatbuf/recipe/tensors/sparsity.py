"""An operand's `sparsity` block, and `make_sparse`."""

from dataclasses import replace
from math import prod

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import SparseDimension, Sparsity, Tensor
from flatbuf.recipe.parsing.fields import Node
from flatbuf.recipe.problems import Problems

INDEX_TYPES = {"INT32VEC": np.int32, "UINT16VEC": np.uint16, "UINT8VEC": np.uint8}


def written_sparsity(node: Node, problems: Problems) -> Sparsity:
    dimensions = tuple(
        SparseDimension(
            dimension.get("format", "DENSE"),
            dimension.get("dense_size", 0),
            _indices(dimension.get("array_segments"), problems),
            _indices(dimension.get("array_indices"), problems),
        )
        for dimension in node.all("dim_metadata")
    )
    return Sparsity(dims(node, "traversal_order"), dims(node, "block_map"), dimensions)


def made_sparse(tensor: Tensor, dense: Array) -> Tensor:
    """`tensor` with only its nonzero values, and its last dimension as CSR."""
    rows = dense.reshape(prod(tensor.shape[:-1]), tensor.shape[-1])
    kept = rows != 0
    segments = np.concatenate([[0], kept.sum(axis=1).cumsum()]).astype(np.int32)
    last = SparseDimension("SPARSE_CSR", 0, segments, kept.nonzero()[1].astype(np.int32))
    dimensions = (*(SparseDimension("DENSE", size) for size in tensor.shape[:-1]), last)
    sparsity = Sparsity(tuple(range(len(tensor.shape))), (), dimensions)
    return replace(tensor, data=rows[kept], sparsity=sparsity, drawn=None)


def dims(node: Node, name: str) -> tuple[int, ...]:
    return tuple(node[name].all("dim")) if name in node else ()


def _indices(node: Node | None, problems: Problems) -> Array | None:
    if node is None:
        return None
    values = np.array(node.all("dim"), np.int64)
    if node.get("type") not in INDEX_TYPES:
        if values.size:
            problems.error(node.at(), "these indices have no type", "Add type: INT32VEC.")
        return None
    stored = values.astype(INDEX_TYPES[node["type"]])
    for index in np.flatnonzero(stored != values)[:1]:
        cause = f"{values[index]} is outside {node['type']}"
        problems.error(node.at("dim", int(index)), cause, "Use type: INT32VEC.")
    return stored

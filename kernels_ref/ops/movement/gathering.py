"""Reading and writing at indices that are themselves a tensor."""

from math import prod

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.layout.axes import checked_axis, integers
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.moved import Moved
from kernels_ref.registry import kernel


def checked_indices(indices: Operand, sizes: int | tuple[int, ...]) -> Array:
    """The values, if each lies in [0, size). Several sizes go with the last axis."""
    values = indices.values
    outside = (values < 0) | (values >= np.asarray(sizes))
    if outside.any():
        problem = f'"{indices.tensor.name}" holds {values[outside][0]}, which is out of range'
        # A constant is the model's fault; anything else is the sample's.
        raise InvalidOperator(problem) if indices.is_constant else Unsupported(problem)
    return values


def coordinates(indices: Operand, sizes: tuple[int, ...]) -> tuple[Array, ...]:
    """A subscript into an array of `sizes`, from indices with one coordinate per last entry."""
    return tuple(np.moveaxis(checked_indices(indices, sizes[: indices.shape[-1]]), -1, 0))


@kernel("GATHER")
def gather(call: Call, x: Operand, indices: Operand) -> Moved:
    axis = checked_axis(call.options.get("axis", 0), len(x.shape))
    shared = call.options.get("batch_dims", 0)
    shared += len(indices.shape) if shared < 0 else 0
    if not 0 <= shared <= axis or x.shape[:shared] != indices.shape[:shared]:
        raise InvalidOperator(
            f"batch_dims is {shared}, so {list(x.shape)} and {list(indices.shape)} must begin "
            f"with {shared} equal dimensions, all before axis {axis}"
        )
    batch, each = prod(x.shape[:shared]), prod(indices.shape[shared:])
    rows = x.values.reshape(
        batch, prod(x.shape[shared:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
    )
    chosen = checked_indices(indices, x.shape[axis]).reshape(batch, each)
    picked = rows[np.arange(batch)[:, None], :, chosen].swapaxes(1, 2)
    return Moved(picked.reshape((*x.shape[:axis], *indices.shape[shared:], *x.shape[axis + 1 :])))


@kernel("GATHER_ND")
def gather_nd(call: Call, x: Operand, indices: Operand) -> Moved:
    return Moved(x.values[coordinates(indices, x.shape)])


@kernel("SPARSE_TO_DENSE")
def sparse_to_dense(
    call: Call, indices: Operand, shape: Operand, values: Operand, default: Operand
) -> Moved:
    dense = np.full(integers(shape), default.values.reshape(()))
    rows = Operand(indices.tensor, indices.values.reshape(-1, dense.ndim), indices.is_constant)
    dense[coordinates(rows, dense.shape)] = values.values
    return Moved(dense)


@kernel("ONE_HOT")
def one_hot(call: Call, indices: Operand, depth: Operand, on: Operand, off: Operand) -> Moved:
    hot = indices.values[..., None] == np.arange(integers(depth, 1)[0])
    hot = np.moveaxis(hot, -1, checked_axis(call.options["axis"], hot.ndim))
    return Moved(np.where(hot, on.values.reshape(()), off.values.reshape(())))


@kernel("MATRIX_DIAG")
def matrix_diag(call: Call, diagonal: Operand) -> Moved:
    on_diagonal = np.eye(diagonal.shape[-1], dtype=bool)
    return Moved(np.where(on_diagonal, diagonal.values[..., None], 0))


@kernel("MATRIX_SET_DIAG")
def matrix_set_diag(call: Call, x: Operand, diagonal: Operand) -> Moved:
    result, along = x.values.copy(), np.arange(min(x.shape[-2:]))
    result[..., along, along] = diagonal.values.reshape(*x.shape[:-2], len(along))
    return Moved(result)

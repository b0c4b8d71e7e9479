"""The usual mistakes that put an input's right values in the wrong places."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from workbench.inputs.samples.images import Layout, layout_of
from workbench.judging.app_faults.mistake import Mistake

_ROW_ALIGNMENTS = (4, 8, 16, 32, 64, 128)


def in_places(tensor: Tensor) -> Iterator[Mistake]:
    if not (layout := layout_of(tensor.shape, any_channels=True)):
        return
    name = f'"{tensor.name}"'
    on_images = partial(_on_images, layout)
    if layout.channels in (3, 4):
        order = [2, 1, 0, 3][: layout.channels]
        account = f"fed {name} with red and blue swapped (BGR for RGB, or the reverse)"
        yield Mistake(
            "channel-order",
            account,
            f"image = image[..., {order}]",
            on_images(lambda x: x[..., order]),
        )
    yield from _storage(tensor, layout)
    turns: dict[str, tuple[str, Callable[[Array], Array]]] = {
        "upside down, as a BMP file or OpenGL holds it": ("image[::-1]", lambda x: x[:, ::-1]),
        "mirrored": ("image[:, ::-1]", lambda x: x[:, :, ::-1]),
        "turned by 180°": ("np.rot90(image, 2)", partial(np.rot90, k=2, axes=(1, 2))),
        "turned left by 90°": ("np.rot90(image, -1)", partial(np.rot90, k=1, axes=(1, 2))),
        "turned right by 90°": ("np.rot90(image)", partial(np.rot90, k=-1, axes=(1, 2))),
    }
    for how, (cure, turn) in turns.items():
        yield Mistake("orientation", f"fed {name} {how}", f"image = {cure}", on_images(turn))
    account, cure = (
        f"fed {name} with rows and columns swapped",
        "image = image.swapaxes(0, 1).copy()",
    )
    yield Mistake("layout", account, cure, on_images(lambda x: x.swapaxes(1, 2)))


def _on_images(layout: Layout, change: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """`change` takes and gives [sample, row, column, channel]."""

    def apply(values: Array) -> Array:
        if not layout.channels_first:
            return change(values.reshape(-1, *layout[:3])).reshape(values.shape)
        images = np.moveaxis(values.reshape(-1, layout.channels, *layout[:2]), 1, -1)
        return np.moveaxis(change(images), -1, 1).reshape(values.shape)

    return apply


def _storage(tensor: Tensor, layout: Layout) -> Iterator[Mistake]:
    name, (height, width, channels, planar) = f'"{tensor.name}"', layout
    orders = "interleaved channels (NHWC)", "planar channels (NCHW)"
    held = (channels, height * width) if planar else (height * width, channels)
    yield Mistake(
        "layout",
        f"fed {orders[not planar]} to {name}, which takes {orders[planar]}",
        f"x = np.ascontiguousarray(x.transpose{(0, 3, 1, 2) if planar else (0, 2, 3, 1)})",
        lambda x: x.reshape(-1, *held).swapaxes(1, 2).reshape(x.shape),
    )
    if tensor.dtype.numpy.kind not in "iuf":
        return
    black, opaque = tensor.dtype.limits if tensor.is_quantized else (0, 1)
    if channels == 3 and not planar:
        account = f"fed four channels (RGBA) to {name}, which takes three"
        for alpha in (opaque, 255) if tensor.dtype.is_float else (opaque,):
            yield Mistake(
                "layout", account, "image = image[..., :3].copy()", partial(_padded, 3, 4, alpha)
            )
    pixel, size = 1 if planar else channels, tensor.dtype.numpy.itemsize
    row = width * pixel
    units = {max(1, n // size) for n in _ROW_ALIGNMENTS} | {n * pixel for n in _ROW_ALIGNMENTS[:4]}
    for stride in sorted({-(-row // unit) * unit for unit in units} - {row}):
        account = f"fed {name} rows that are padded from {row * size} to {stride * size} bytes"
        cure = f"memcpy(input + y * {row}, frame + y * {stride}, {row * size});  // for each row y"
        for fill in dict.fromkeys((0, black)):
            yield Mistake("row-padding", account, cure, partial(_padded, row, stride, fill))


def _padded(row: int, stride: int, fill: float, values: Array) -> Array:
    rows = values.reshape(len(values), -1, row)
    padded = np.pad(rows, [(0, 0), (0, 0), (0, stride - row)], constant_values=fill)
    return padded.reshape(len(values), -1)[:, : values[0].size].reshape(values.shape)

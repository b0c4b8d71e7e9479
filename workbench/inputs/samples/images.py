"""An image file as one sample. How pixels become input values is the user's to say."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Tensor
from flatbuf.tflite.identify import identify
from workbench.inputs.samples.stored import StoredArray, head_of, reading
from workbench.support.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")

# Pillow knows more, but hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CHOICES = (
    "LOW..HIGH for the real values of black and white (such as 0..1, -1..1 or 0..255), "
    "imagenet for its mean and deviation, or bytes to copy each pixel's bits into an 8-bit input"
)


class Layout(NamedTuple):
    height: int
    width: int
    channels: int
    channels_first: bool = False


def open_image(path: Path, tensor: Tensor, scale: str | None, resize: bool) -> StoredArray:
    if not (layout := layout_of(tensor.shape)):
        raise InputError(
            f'{path}: "{tensor.name}" has shape {list(tensor.shape)}, which is not one image of 1, '
            "3 or 4 channels. Give its samples in an .npy file."
        )
    convert = _scaling(path, tensor, layout, scale)
    size = layout.width, layout.height
    notes = [f"Images were scaled as {scale}."]
    with _opened(path) as image:
        turned = image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
        found = image.size[::-1] if turned else image.size
        if found != size and not resize:
            raise InputError(
                f'{path}: the image is {found[0]} × {found[1]}, but "{tensor.name}" takes '
                f"{size[0]} × {size[1]} (width × height). Resize it, or add --resize-images."
            )
        if found != size:
            notes.append(f"Images were resized to {size[0]} × {size[1]} (bilinear).")
        if getattr(image, "is_animated", False):
            notes.append("Of an image with several frames, only the first was read.")
        if image.mode != _MODES[layout.channels]:
            notes.append(
                f"Images of mode {image.mode} were converted to {_MODES[layout.channels]}."
            )

    def elements(start: int, stop: int) -> Array:
        values = convert(_pixels(path, layout))
        return (values.transpose(2, 0, 1) if layout.channels_first else values).ravel()[start:stop]

    dtype = tensor.dtype.numpy if scale == "bytes" else np.dtype(np.float32)
    return StoredArray(str(path), dtype, (1, *tensor.shape), elements, tuple(notes))


def layout_of(shape: Shape, *, any_channels: bool = False) -> Layout | None:
    """If the shape is that of one image of 1, 3 or 4 channels, or of any number of them last."""
    shape = shape[1:] if len(shape) in (3, 4) and shape[0] == 1 else shape
    if len(shape) == 2 and min(shape) > 1:
        return Layout(shape[0], shape[1], 1)
    if len(shape) != 3 or min(shape) < 1:
        return None
    if shape[0] in _MODES and shape[2] not in _MODES:
        return Layout(shape[1], shape[2], shape[0], channels_first=True)
    return Layout(shape[0], shape[1], shape[2]) if any_channels or shape[2] in _MODES else None


def _scaling(
    path: Path, tensor: Tensor, layout: Layout, scale: str | None
) -> Callable[[Array], Array]:
    if scale is None:
        raise InputError(
            f"{path}: say how pixels become input values, with --image-scale: {_CHOICES}."
            + _real_range(tensor)
        )
    if scale == "bytes":
        if tensor.dtype not in (DType.INT8, DType.UINT8):
            raise InputError(
                f'--image-scale bytes needs an 8-bit input, but "{tensor.name}" is {tensor.dtype}.'
            )
        return lambda pixels: pixels.view(tensor.dtype.numpy)
    if scale == "imagenet":
        if layout.channels != 3:
            raise InputError(f'--image-scale imagenet needs RGB, but "{tensor.name}" is not.')
        return lambda pixels: ((pixels / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION).astype("f4")
    try:
        black, white = map(float, scale.replace("\u2212", "-").split(".."))
    except ValueError:
        black = white = np.nan
    # 0...1 would be read as 0 to .1
    if "..." in scale or black == white or not abs(black) + abs(white) < 1e30:
        raise InputError(f'--image-scale cannot be "{scale}". Give {_CHOICES}.')
    return lambda pixels: (black + pixels * (white - black) / 255).astype(np.float32)


def _real_range(tensor: Tensor) -> str:
    if not (tensor.is_quantized and tensor.quant):
        return ""
    zero = int(tensor.quant.zero_point[:1].sum())
    low, high = ((end - zero) * float(tensor.quant.scale[0]) for end in tensor.dtype.limits)
    return f' "{tensor.name}" can hold {low:.3g}..{high:.3g}.'


def _pixels(path: Path, layout: Layout) -> Array:
    """uint8, as height × width × channels."""
    from PIL import Image, ImageOps

    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored) or stored
        if image.mode.startswith("I;16"):  # Pillow would clip these at 255, not scale them
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        elif image.mode in ("I", "F"):
            raise InputError(f"{path}: its 32-bit pixels have no fixed white. Use an .npy file.")
        image = image.convert(_MODES[layout.channels])
        image = image.resize((layout.width, layout.height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(layout[:3])


@contextmanager
def _opened(path: Path) -> Iterator["Image"]:
    try:
        from PIL import Image, UnidentifiedImageError
    except ImportError:
        raise InputError(
            f'{path}: reading images needs Pillow: pip install "tflite-workbench[images]".'
        ) from None
    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        try:
            with Image.open(path, formats=_FORMATS) as image:
                yield image
        except UnidentifiedImageError:
            what = identify(head_of(path))
            cause = f"it is {what}" if what and what != "an image." else "it is damaged."
            raise InputError(f"{path}: not a readable image: {cause}") from None
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise InputError(
                f"{path}: the image is past the limit of {Image.MAX_IMAGE_PIXELS:,} pixels."
            ) from None

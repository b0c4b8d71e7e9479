"""timm's ResNet-18 and ResNet-50 as float models, straight from their safetensors."""

from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Model

SIDE = 224
_CROP = 0.95
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NORM_EPSILON = 1e-5


def resnet(weights: Path) -> Model:
    return _Network(load_file(weights)).built()


def images(paths: Sequence[Path]) -> Array:
    """As timm prepares them: the centre of the image, resized bicubically."""
    samples = np.empty((len(paths), 1, SIDE, SIDE, 3), np.float32)
    for sample, path in zip(samples, paths, strict=True):
        with Image.open(path) as image:
            (width, height), side = image.size, min(image.size) * _CROP
            box = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
            pixels = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)
        sample[0] = (np.asarray(pixels) / 255 - _MEAN) / _DEVIATION
    return samples


class _Network(GraphBuilder):
    def __init__(self, state: dict[str, Array]) -> None:
        super().__init__()
        self._state = state

    def built(self) -> Model:
        x = self.input("image", DType.FLOAT32, (1, SIDE, SIDE, 3))
        x = self._padded("pool", self._conv("conv1", "bn1", x, 2, "RELU"), 1)
        window = {"filter_height": 3, "filter_width": 3, "stride_h": 2, "stride_w": 2}
        shape = (1, SIDE // 4, SIDE // 4, 64)
        x = self._apply("MAX_POOL_2D", "pool", [x], shape, padding="VALID", **window)
        for stage in range(1, 5):
            blocks = (f"layer{stage}.{number}" for number in count())
            for block in takewhile(lambda name: f"{name}.bn1.bias" in self._state, blocks):
                x = self._block(block, x, 2 if stage > 1 and block.endswith(".0") else 1)
        axes = self.constant("axes", [1, 2])
        x = self._apply("MEAN", "features", [x, axes], (1, self.tensors[x].shape[3]))
        dense = [self.constant(name, self._state[name]) for name in ("fc.weight", "fc.bias")]
        return self.model([self._apply("FULLY_CONNECTED", "logits", [x, *dense], (1, 1000))])

    def _block(self, name: str, x: int, stride: int) -> int:
        depth, y = 3 if f"{name}.bn3.bias" in self._state else 2, x
        for k in range(1, depth + 1):
            its_stride, activation = stride if k == depth - 1 else 1, "RELU" * (k < depth) or "NONE"
            y = self._conv(f"{name}.conv{k}", f"{name}.bn{k}", y, its_stride, activation)
        if f"{name}.downsample.0.weight" in self._state:
            x = self._conv(f"{name}.downsample.0", f"{name}.downsample.1", x, stride, "NONE")
        shape = self.tensors[y].shape
        return self._apply("ADD", name, [x, y], shape, fused_activation_function="RELU")

    def _conv(self, name: str, norm: str, x: int, stride: int, activation: str) -> int:
        """With the batch norm that follows it folded in."""
        gamma, beta, mean, variance = (
            self._state[f"{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gamma / np.sqrt(variance + _NORM_EPSILON)
        weights = self._state[f"{name}.weight"].transpose(0, 2, 3, 1) * gain[:, None, None, None]
        side, margin = self.tensors[x].shape[1] // stride, weights.shape[1] // 2
        # With a stride, SAME would put the margin on one side only.
        inputs = [
            self._padded(name, x, margin) if stride > 1 and margin else x,
            self.constant(f"{name}.weight", np.ascontiguousarray(weights)),
            self.constant(f"{name}.bias", beta - mean * gain),
        ]
        options = {"stride_h": stride, "stride_w": stride, "fused_activation_function": activation}
        padding, shape = "VALID" if stride > 1 else "SAME", (1, side, side, len(weights))
        return self._apply("CONV_2D", name, inputs, shape, padding=padding, **options)

    def _padded(self, name: str, x: int, margin: int) -> int:
        _, side, _, channels = self.tensors[x].shape
        margins = self.constant(f"{name}.margins", [[0, 0], [margin] * 2, [margin] * 2, [0, 0]])
        shape = (1, side + 2 * margin, side + 2 * margin, channels)
        return self._apply("PAD", f"{name}.padded", [x, margins], shape)

    def _apply(
        self, code: str, name: str, inputs: list[int], shape: Shape, **options: object
    ) -> int:
        output = self.tensor(name, DType.FLOAT32, shape)
        self.op(code, inputs, [output], version=1, intermediates=(), **options)
        return output

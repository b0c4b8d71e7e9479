"""What each input of an operator with weights means. Every other module asks here."""

from collections.abc import Mapping
from dataclasses import dataclass

from flatbuf.model import ABSENT, Op


@dataclass(frozen=True)
class Roles:
    """Positions among the operator's inputs."""

    data: int = 0
    weights: int = 1
    bias: int | None = 2
    channel_axis: int = 0
    """The axis of the weights that runs over the output channels."""
    per_channel: bool = True
    """Whether every kernel takes one scale for each of those channels."""


LAYERS: Mapping[str, Roles] = {
    "CONV_2D": Roles(),
    "DEPTHWISE_CONV_2D": Roles(channel_axis=3),
    "TRANSPOSE_CONV": Roles(data=2, bias=3),
    "FULLY_CONNECTED": Roles(),
    "BATCH_MATMUL": Roles(bias=None, channel_axis=-1, per_channel=False),
}
"""The operators that sum products of data and weights."""

CELLS = (
    *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"),
    *("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "SVDF"),
)
"""The recurrent operators. Their state is in the inputs that are variables."""


def bias_of(op: Op) -> int | None:
    """The index of the bias tensor, if the operator is a layer and has one."""
    at = LAYERS[op.code].bias if op.code in LAYERS else None
    return None if at is None or at >= len(op.inputs) or op.inputs[at] == ABSENT else op.inputs[at]


def channel_axis(op: Op, rank: int) -> int:
    """Of a layer's weights of this rank, counted from the front."""
    axis = LAYERS[op.code].channel_axis - bool(op.options.get("adj_y"))
    return axis if axis >= 0 else rank + axis

"""What Micro's portable kernels take from the arena, besides their operands."""

from contextlib import suppress

from flatbuf.dtype import DType
from flatbuf.model import Tensor
from flatbuf.roles import LAYERS, channel_axis
from flatbuf.tflite.buffers import pack, stored_size
from flatbuf.versions import by_code
from workbench.linting.sites import UNDECIDED, Node

_ALIGNMENT = 16
_INT16_TABLE = 2 * 513

# An operator's parsed options and the record that its kernel keeps, measured on a 64-bit host.
_RECORD_BYTES = by_code(
    {
        "ADD_N CAST GATHER_ND L2_NORMALIZATION PACK RELU6 SELECT_V2 SHAPE SPACE_TO_BATCH_ND": 16,
        "SPLIT_V UNPACK": 16,
        "ASSIGN_VARIABLE CALL_ONCE CUMSUM CUSTOM DEPTH_TO_SPACE DIV EMBEDDING_LOOKUP EQUAL": 32,
        "GATHER GREATER GREATER_EQUAL HARD_SWISH IF LESS LESS_EQUAL LOGISTIC MIRROR_PAD": 32,
        "NOT_EQUAL PRELU READ_VARIABLE SPACE_TO_DEPTH TANH VAR_HANDLE WHILE": 32,
        "ABS DEQUANTIZE LEAKY_RELU LOG_SOFTMAX MEAN MUL QUANTIZE REDUCE_ALL REDUCE_MAX": 48,
        "REDUCE_MIN RELU RESHAPE RSQRT SQUEEZE SUM": 48,
        "PAD PADV2 SUB SVDF": 64,
        "ADD AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": 80,
        "BATCH_MATMUL CONCATENATION SOFTMAX": 96,
        "FULLY_CONNECTED SQUARED_DIFFERENCE STRIDED_SLICE TRANSPOSE_CONV": 112,
        "CONV_2D DEPTHWISE_CONV_2D": 128,
        "ELU": 272,
        "UNIDIRECTIONAL_SEQUENCE_LSTM": 712,
    }
)


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def tensor_bytes(tensor: Tensor) -> int:
    return 4 if tensor.dtype is DType.RESOURCE else stored_size(tensor.size, tensor.dtype)


def constant_bytes(tensor: Tensor) -> int:
    """As the file stores them."""
    if tensor.data is None:
        return 0
    if tensor.dtype is DType.STRING:
        return pack(tensor.data, tensor.dtype).size
    return stored_size(tensor.data.size, tensor.dtype)


def scratch_bytes(node: Node) -> list[int]:
    """The buffers that it needs while it runs."""
    with suppress(*UNDECIDED):
        return _scratch(node)
    return []


def persistent_bytes(node: Node) -> int:
    """What it keeps from one run to the next."""
    record = _RECORD_BYTES.get(node.code, 0)
    with suppress(*UNDECIDED):
        return record + sum(map(aligned, _tables(node)))
    return record


def _scratch(node: Node) -> list[int]:
    code, y = node.code, node.output
    if code == "TRANSPOSE_CONV" and y.dtype.is_integer:
        return [y.tensor.size * (8 if y.dtype is DType.INT16 else 4)]
    if code in LAYERS and node.input(1).dtype is DType.INT4:
        return [node.input(1).tensor.size]
    if code in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL"):
        sums = [4 * y.tensor.size] if code in ("MEAN", "SUM") and y.dtype.is_integer else []
        return [*sums, 4 * node.input().rank, 4 * node.input(1).tensor.size]
    if code == "SVDF":
        batch, filters = node.input().tensor.shape[0], node.input(1).tensor.shape[0]
        return [4 * batch * filters] + [4 * y.tensor.size] * y.dtype.is_integer
    if code == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        return [tensor_bytes(node.input(19).tensor)] * 4
    if code == "MIRROR_PAD":
        return [4 * y.rank] * 2
    if node.op.custom_code == "SignalRfft":
        return [tensor_bytes(y.tensor)]
    if code == "ADD_N":
        return [8 * len(node.inputs)]
    if node.op.custom_code == "TFLite_Detection_PostProcess":
        _, boxes, classes = node.input(1).tensor.shape
        kept = y.tensor.shape[1] if y.rank > 1 else 10
        rows = 4 + classes + 3 + 3 * kept + max(classes, kept) + min(boxes, kept)
        return [boxes, 4 * boxes * rows]
    return []


def _tables(node: Node) -> list[int]:
    code = node.code
    if code == "BATCH_MATMUL":
        # It keeps a transposed copy of an operand.
        flips = node.op.options.get("adj_x"), not node.op.options.get("adj_y")
        flipped = (node.input(at).tensor for at in (0, 1) if flips[at])
        return [size for tensor in flipped for size in (tensor_bytes(tensor), 64)]
    if code in LAYERS:
        weights = node.input(1)
        if code == "FULLY_CONNECTED" and weights.scale_count < 2:
            return []
        return [4 * weights.tensor.shape[channel_axis(node.op, weights.rank)]] * 2
    if code == "SOFTMAX" and node.input().dtype is DType.INT16:
        return [_INT16_TABLE] * 2
    if node.op.custom_code == "SignalRfft":
        # KISS FFT's factors, twiddles and work area.
        return [300, node.output.tensor.shape[-1] * node.output.dtype.bits // 8 * 5 // 2]
    return []

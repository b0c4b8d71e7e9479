"""The blocks of a recipe and their fields. An operation's options are in ops/options.py."""

from flatbuf.recipe.parsing.fields import (
    INT32,
    INT64,
    Many,
    Message,
    argument,
    binary,
    boolean,
    integer,
    one_of,
    real,
    string,
)
from flatbuf.recipe.tensors.sparsity import INDEX_TYPES
from flatbuf.tflite.options import options_tables
from flatbuf.tflite.schema import members

VERSION = 1

_COUNT = integer(0, (1 << 32) - 1)
_VERSION = integer(0, (1 << 31) - 1)
_TYPE = one_of(members("TensorType"))
_DIMS = Message({"dim": Many(INT32)})
_BYTES = {"data": binary, "file": string}

FILLER = Message(
    {"tag": string, "arg": Many(argument), "real": boolean, "count": _COUNT}, required=("tag",)
)
BLOCKWISE = Message(
    {
        "scales": string,
        "zero_points": string,
        "block_size": INT32,
        "block_shape": Many(INT32),
        "quantized_dimensions": Many(INT32),
    },
    required=("scales",),
)
QUANT = Message(
    {
        "scale": Many(real),
        "zero_point": Many(INT64),
        "quantized_dimension": INT32,
        "min": Many(real),
        "max": Many(real),
        "scale_from": Many(string),
        "fit": one_of(("PER_TENSOR", "PER_CHANNEL")),
        "verbatim": boolean,
        "blockwise": BLOCKWISE,
        "custom": binary,
    }
)
_INDICES = Message({"dim": Many(INT32), "type": one_of(("SparseIdxVecType_NONE", *INDEX_TYPES))})
_DIMENSION = Message(
    {
        "format": one_of(members("DimensionType")),
        "dense_size": INT32,
        "array_segments": _INDICES,
        "array_indices": _INDICES,
    }
)
SPARSITY = Message({"traversal_order": _DIMS, "block_map": _DIMS, "dim_metadata": Many(_DIMENSION)})
OPERAND = Message(
    {
        "name": string,
        "type": _TYPE,
        "shape": _DIMS,
        "shape_signature": _DIMS,
        "filler": FILLER,
        "quant": QUANT,
        "sparsity": SPARSITY,
        "is_variable": boolean,
        "make_sparse": boolean,
        "stored_name": string,
        "has_rank": boolean,
        "variant": Many(Message({"type": _TYPE, "shape": _DIMS, "has_rank": boolean})),
    },
    required=("name", "type"),
)
OPERATION = Message(
    {
        "type": string,
        "input": Many(string),
        "output": Many(string),
        "version": _VERSION,
        "custom_code": string,
        "intermediate": Many(string),
        "pin_version": boolean,
        "options_type": one_of(("NONE", *options_tables())),
        "custom_options": Message(_BYTES),
        "mutating_input": Many(boolean),
        "debug_index": INT32,
    },
    required=("type",),
    keeps_others=True,
)
GRAPH = Message(
    {
        "operand": Many(OPERAND),
        "operation": Many(OPERATION),
        "input": Many(string),
        "output": Many(string),
        "name": string,
        "has_rank": boolean,
        "debug_index": INT32,
    }
)
_END = Message({"name": string, "tensor": string, "tensor_index": _COUNT})
SIGNATURE = Message(
    {
        "inputs": Many(_END),
        "outputs": Many(_END),
        "signature_key": string,
        "subgraph_index": _COUNT,
    }
)
RECIPE = Message(
    {
        **GRAPH.fields,
        "version": _VERSION,
        "graph": Many(GRAPH),
        "signature_def": Many(SIGNATURE),
        "ext_offset": boolean,
        "description": string,
        "metadata": Many(Message({"name": string, **_BYTES})),
        "attachment": Many(Message({"name": string, **_BYTES}, required=("name",))),
    }
)

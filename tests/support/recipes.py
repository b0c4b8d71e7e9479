"""Short ways to write and compile recipes in tests."""

import pytest

from flatbuf.errors import InputError
from flatbuf.recipe.compiler import compile_text
from flatbuf.tflite.writer import write_model

ADD = """\
operand { name: "left" type: FLOAT32 shape { dim: 1 dim: 4 } }
operand {
  name: "right"
  type: FLOAT32
  shape { dim: 1 dim: 4 }
  filler { tag: "gaussian" arg: "0.0" arg: "1.0" }
}
operand { name: "sum" type: FLOAT32 shape { dim: 1 dim: 4 } }
operation {
  type: "Add"
  input: "left"
  input: "right"
  output: "sum"
  add_options { activation: RELU }
}
input: "left"
output: "sum"
"""


def operand(name="w", dtype="FLOAT32", shape=(4,), rest=""):
    return f'operand {{ name: "{name}" type: {dtype} shape {{ dim: {list(shape)} }} {rest} }}\n'


def tensors(text, **options):
    return compile_text(text, **options).model.graphs[0].tensors


def compiled_bytes(text, **options):
    return write_model(compile_text(text, **options).model)


def refusal(text, **options):
    with pytest.raises(InputError) as caught:
        compile_text(text, source="my.recipe", **options)
    return str(caught.value)


EVERYTHING = r"""
description: "every \"kind\" of field" has_rank: true ext_offset: true
operand {
  name: "x" type: INT8 shape { dim: [1, 4] } shape_signature { dim: [-1, 4] }
  quant { scale: 0.5 zero_point: -3 min: -1 max: 1 }
}
operand {
  name: "w" type: INT8 shape { dim: [2, 4] } stored_name: ""
  filler { tag: "gaussian" arg: [0, 0.1] } quant { fit: PER_CHANNEL quantized_dimension: 0 }
}
operand {
  name: "b" type: INT32 shape { dim: 2 } stored_name: "x"
  filler { tag: "uniform" arg: [-1, 1] real: true } quant { scale_from: ["x", "w"] }
}
operand { name: "y" type: INT8 shape { dim: [1, 2] } has_rank: false stored_name: "\xff\n語" }
operand { name: "z" type: BOOL shape { dim: 2 } stored_name: "x#0" }
operand {
  name: "state" type: INT16 shape { dim: 3 } is_variable: true
  quant { scale: [1, 2] zero_point: 0 quantized_dimension: 5 verbatim: true custom: "\0a" }
}
operand {
  name: "sparse" type: FLOAT16 shape { dim: [2, 3] } make_sparse: true
  filler { tag: "explicit" arg: [0, 1.5, 0, -2] }
}
operand {
  name: "blocks" type: INT4 shape { dim: [1, 3] } filler { tag: "explicit" arg: [-8, 7] count: 3 }
  quant { blockwise { scales: "sparse" block_size: 3 } }
}
operand { name: "words" type: STRING shape { dim: 2 } filler { tag: "explicit" arg: ["a\0", ""] } }
operand { name: "list" type: VARIANT variant { type: INT32 shape { dim: -1 } has_rank: true } }
operation {
  type: "FullyConnected" version: 4 input: ["x", "w", "b"] output: "y" intermediate: "state"
  options { activation: RELU6 keep_num_dims: true } debug_index: 2
}
operation {
  type: "Custom" custom_code: "Mine" input: ["y", "", "state"] output: "z"
  custom_options { data: "\1\2\xfe" } mutating_input: [false, false, true]
}
operation {
  type: "STABLEHLO_COMPOSITE" input: "z" output: "list"
  options { name: "odml.x" decomposition_subgraph_index: 1 composite_attributes: "\0\1" }
}
input: "x"
output: "z"
graph {
  operand { name: "a" type: FLOAT32 }
  operand { name: "b" type: FLOAT32 filler { tag: "constant" arg: "-0.0" } }
  operand { name: "c" type: FLOAT32 } operand { name: "d" type: FLOAT32 }
  operand { name: "e" type: FLOAT32 }
  operation { type: "Add" input: ["a", "b"] output: "c" options_type: NONE pin_version: true }
  operation { type: "ADD" input: ["c", "b"] output: "d" version: 2 }
  operation { type: "BUILTIN_900" input: "d" output: "e" }
  input: "a" output: "e"
}
signature_def {
  signature_key: "f" subgraph_index: 1
  inputs { name: "in" tensor: "a" } outputs { name: "out" tensor_index: 4 }
}
metadata { name: "note" data: "1.5.0\0" }
metadata { data: "old" }
attachment { name: "labels.txt" data: "cat\ndog\n" }
"""

"""The baseline for `diff`: the script that people write today. It says how far, never why.

Usage: baseline_diff.py MODEL SAMPLES.npy
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model, samples = sys.argv[1:]
reference, builtin = (
    Interpreter(model, experimental_op_resolver_type=path, experimental_preserve_all_tensors=True)
    for path in (OpResolverType.BUILTIN_REF, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
)
for interpreter in (reference, builtin):
    interpreter.allocate_tensors()
operands = [index for op in reference._get_ops_details() for index in op["outputs"]]
mismatches, largest = dict.fromkeys(operands, 0), dict.fromkeys(operands, 0)
for sample in np.load(samples):
    for interpreter in (reference, builtin):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
        interpreter.invoke()
    for index in operands:
        expected = reference.get_tensor(index)
        wide = expected if expected.dtype.kind == "f" else expected.astype(np.int32)
        gap = np.abs(wide - builtin.get_tensor(index))
        mismatches[index] += int(np.count_nonzero(gap))
        largest[index] = max(largest[index], gap.max())
for index in operands:
    print(index, mismatches[index], largest[index])

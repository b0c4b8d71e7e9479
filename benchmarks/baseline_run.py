"""The baseline for `run`: LiteRT's reference kernels on saved samples, with the outputs saved.

Usage: baseline_run.py MODEL SAMPLES.npy OUTPUT.npy
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model, samples, output = sys.argv[1:]
interpreter = Interpreter(model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
interpreter.allocate_tensors()
(source,), (sink,) = interpreter.get_input_details(), interpreter.get_output_details()
results = []
for sample in np.load(samples):
    interpreter.set_tensor(source["index"], sample)
    interpreter.invoke()
    results.append(interpreter.get_tensor(sink["index"]))
np.save(output, np.stack(results))

"""The program's side of `exec:`, with LiteRT standing in for a simulator or a board.

workbench diff model.tflite --runtime "exec:python examples/exec/run_litert.py"
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

REFUSED = 2

model, inputs, outputs = map(Path, sys.argv[1:])
try:
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
except (ValueError, RuntimeError) as error:
    print(error)
    sys.exit(REFUSED)

with inputs.open("rb") as source, outputs.open("wb") as sink:
    while source.peek(1):  # One sample after another, until the file ends.
        for tensor in interpreter.get_input_details():
            values = np.empty(tensor["shape"], tensor["dtype"])
            source.readinto(values.reshape(-1))
            interpreter.set_tensor(tensor["index"], values)
        interpreter.invoke()
        for tensor in interpreter.get_output_details():
            sink.write(interpreter.get_tensor(tensor["index"]).tobytes())

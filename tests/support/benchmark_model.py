"""A stand-in for TFLite's benchmark_model: its flags, files and log, on the real LiteRT.

XNNPACK plays every accelerator. STAND_IN_FAULT names a misbehaviour to act out.
"""

import os
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

KNOWN = """graph input_layer input_layer_shape input_layer_value_files output_filepath num_threads
print_preinvoke_state signature_to_run_for warmup_runs warmup_min_secs num_runs min_secs use_xnnpack
use_nnapi disable_nnapi_cpu nnapi_accelerator_name use_gpu gpu_precision_loss_allowed
max_delegated_partitions"""
FAULT = os.environ.get("STAND_IN_FAULT")


def print_state(interpreter, accelerator):
    nodes = interpreter._get_ops_details()
    delegates = [node for node in nodes if node["op_name"] == "DELEGATE"]
    nodes = nodes[: len(nodes) - len(delegates)]
    taken = {}
    for delegate in delegates:
        inside = set(delegate["outputs"])
        for node in reversed(nodes):
            if inside & set(node["outputs"]):
                taken[node["index"]] = f"(delegated by node {delegate['index']})"
                inside |= set(node["inputs"]) - set(delegate["inputs"])
    if accelerator and taken:
        how = "completely" if len(taken) == len(nodes) else "partially"
        print(f"INFO: Explicitly applied {accelerator} delegate, and the model graph will be {how}")
    elif accelerator:
        print(
            f"INFO: Though {accelerator} delegate is explicitly applied, the model graph will not"
        )
    print(f"-----------Subgraph-0 has 0 tensors and {len(nodes)} nodes------------")
    for node in nodes:
        state = taken.get(node["index"], "(not delegated)")
        print(f"Node {node['index']:3} Operator Builtin Code   0 {node['op_name']} {state}")
    print("--------------Subgraph-0 dump has completed--------------")


def main(flags):
    known = set(KNOWN.split()) - {{"old": "use_gpu", "other": "output_filepath"}.get(FAULT)}
    if unknown := flags.keys() - known:
        print("WARN: Unconsumed cmdline flags:", *(f"--{name}" for name in unknown))
    on = {name for name in known if flags.get(name) == "true"}
    names = {"use_nnapi": "NNAPI", "use_gpu": "GPU", "use_xnnpack": "XNNPACK"}
    accelerator = next((names[name] for name in names if name in on), None)
    if FAULT == "absent":
        accelerator = print("WARN: NNAPI acceleration is unsupported on this platform.")
    if accelerator in ("NNAPI", "GPU"):  # An app's defaults.
        assert flags["max_delegated_partitions"] == {"NNAPI": "3", "GPU": "1"}[accelerator]
    path = "AUTO" if accelerator else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    interpreter = Interpreter(flags["graph"], experimental_op_resolver_type=OpResolverType[path])
    interpreter.allocate_tensors()
    print_state(interpreter, accelerator)
    files = dict(pair.split(":") for pair in flags["input_layer_value_files"].split(","))
    layers = zip(
        flags["input_layer"].split(","), flags["input_layer_shape"].split(":"), strict=True
    )
    for tensor, (name, shape) in zip(interpreter.get_input_details(), layers, strict=True):
        if name != tensor["name"]:
            print("WARN: Tensor # {index} is named {name} but flags call it".format(**tensor), name)
        values = np.fromfile(files[name], tensor["dtype"])
        interpreter.set_tensor(tensor["index"], values.reshape([*map(int, shape.split(","))]))
    for _ in range(int(flags.get("warmup_runs", 1)) + int(flags.get("num_runs", 50))):
        interpreter.invoke()
    outputs = (interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details())
    content = b"".join(values.tobytes() for values in outputs)
    Path(flags["output_filepath"]).write_bytes(content[:-1] if FAULT == "truncated" else content)


if __name__ == "__main__":
    try:
        main(dict(flag.removeprefix("--").split("=", 1) for flag in sys.argv[1:]))
    except (RuntimeError, ValueError) as error:
        sys.exit(f"ERROR: {error}")

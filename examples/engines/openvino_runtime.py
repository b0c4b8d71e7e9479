"""Intel's OpenVINO on the CPU, as the runtime `openvino`.

workbench setup openvino --plugin examples/engines/openvino_runtime.py
workbench diff model.tflite --runtime openvino --plugin examples/engines/openvino_runtime.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from workbench import plugins


# Its dependencies are NumPy, which the workbench has, and a package that sends telemetry.
@plugins.runtime("openvino", requires=["openvino==2026.5.1", "--no-deps"])
def load(model: bytes) -> plugins.Invoke:
    import openvino

    # Left to itself, it computes in bfloat16 on processors that have it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        path.write_bytes(model)
        compiled = openvino.Core().compile_model(path, "CPU", settings)
    return lambda inputs: compiled(list(inputs)).to_tuple()

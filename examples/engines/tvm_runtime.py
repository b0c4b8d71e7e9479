"""Apache TVM, compiling for this machine's CPU, as the runtime `tvm`.

workbench setup tvm --plugin examples/engines/tvm_runtime.py
workbench diff model.tflite --runtime tvm --plugin examples/engines/tvm_runtime.py
"""

from workbench import plugins


@plugins.runtime("tvm", requires=["apache-tvm==0.27.0.post1", "tflite==2.18.0"])
def load(model: bytes) -> plugins.Invoke:
    import tflite
    import tvm
    from tvm import relax
    from tvm.relax.frontend.tflite import from_tflite

    module = from_tflite(tflite.Model.GetRootAsModel(model, 0))
    main = relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())["main"]

    def invoke(inputs):
        result = main(*map(tvm.runtime.tensor, inputs))
        outputs = [result] if isinstance(result, tvm.runtime.Tensor) else result
        return [output.numpy() for output in outputs]

    return invoke

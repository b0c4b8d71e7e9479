"""LiteRT's generated object API, as an oracle for our reader and writer."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def make(table, **fields):
    made = getattr(schema, f"{table}T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def small_model():
    """y = x + c, as objects to alter before `packed`."""
    tensors = [
        make("Tensor", name=name, shape=[4], buffer=buffer)
        for name, buffer in (("x", 0), ("c", 1), ("y", 0))
    ]
    add = make("Operator", inputs=[0, 1], outputs=[2])
    return make(
        "Model",
        version=3,
        operatorCodes=[make("OperatorCode")],
        subgraphs=[make("SubGraph", tensors=tensors, operators=[add], inputs=[0], outputs=[2])],
        buffers=[make("Buffer"), make("Buffer", data=np.arange(4, dtype="f4").view("u1"))],
    )


def everything():
    """A model that uses each part of the schema."""
    model = small_model()
    graph = model.subgraphs[0]

    def add(name, kind, shape, data=None, **fields):
        if data is not None:
            model.buffers.append(make("Buffer", data=np.frombuffer(data, "u1")))
            fields["buffer"] = len(model.buffers) - 1
        number = getattr(schema.TensorType, kind)
        graph.tensors.append(make("Tensor", name=name, type=number, shape=shape, **fields))

    def quant(number=0, details=None, **fields):
        return make("QuantizationParameters", detailsType=number, details=details, **fields)

    blocks = make("BlockwiseQuantization", scales=1, zeroPoints=-1, blockSize=2, blockShape=[1, 2])
    axes = make("MultiAxisQuantization", scales=1, zeroPoints=2, quantizedDimensions=[0, 1])
    csr = make(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=2,
        arraySegments=make("Uint16Vector", values=[0, 1, 2]),
        arrayIndicesType=3,
        arrayIndices=make("Uint8Vector", values=[3, 0]),
    )
    sparsity = make(
        "SparsityParameters",
        traversalOrder=[0, 1],
        dimMetadata=[make("DimensionMetadata", denseSize=2), csr],
    )
    strings = np.array([2, 16, 18, 21], "<i4").tobytes() + b"hi\xff\0\0"
    per_channel = quant(scale=[0.1, 3], zeroPoint=[0, -3], min=[-1], max=[2], quantizedDimension=1)
    add("int4", "INT4", [3], b"\x8f\x07", quantization=quant(2, blocks))
    add("int2", "INT2", [5], b"\x1b\x02", quantization=quant(3, axes))
    add(
        "uint4",
        "UINT4",
        [2],
        b"\x8f",
        quantization=quant(1, make("CustomQuantization", custom=[7])),
    )
    add("strings", "STRING", [2], strings)
    add("sparse", "INT8", [2, 4], b"\x05\x06", sparsity=sparsity, quantization=per_channel)
    add("empty", "INT32", [0], b"")
    add(b"caf\xe9", "INT32", [2, 2], buffer=1)
    add("", "INT16", [1, 2], isVariable=True, shapeSignature=[-1, 2], hasRank=True)
    add("list", "VARIANT", [], variantTensors=[make("VariantSubType", shape=[-1], type=9)])
    model.operatorCodes += [
        make("OperatorCode", deprecatedBuiltinCode=32, customCode="Mine", version=4),
        make("OperatorCode", deprecatedBuiltinCode=127, builtinCode=400),
    ]
    graph.operators += [
        make("Operator", opcodeIndex=1, inputs=[-1, 3], customOptions=[1, 2], intermediates=[4]),
        make("Operator", opcodeIndex=2, mutatingVariableInputs=[True], debugMetadataIndex=5),
    ]
    graph.name, graph.debugMetadataIndex, model.description = "g", 2, "made for a test"
    model.metadata, model.metadataBuffer = [make("Metadata", name="m", buffer=2)], [3]
    ends = [make("TensorMap", name="in", tensorIndex=0)], [make("TensorMap", tensorIndex=2)]
    model.signatureDefs = [make("SignatureDef", signatureKey="s", inputs=ends[0], outputs=ends[1])]
    return packed(model)


def packed(model):
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpacked(content):
    return schema.ModelT.InitFromPackedBuf(content, 0)


def meaning(content):
    """Everything in a file as plain data, with indices of buffers and codes followed."""
    model = unpacked(content)

    def stored(offset, size, inside):
        return content[offset : offset + size] if offset > 1 else bytes(_bytes(inside))

    buffers = [stored(b.offset, b.size, b.data) for b in model.buffers]
    for code in model.operatorCodes or ():
        code.builtinCode = code.deprecatedBuiltinCode = max(
            code.builtinCode, code.deprecatedBuiltinCode
        )
    sharing = {}
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            data = buffers[tensor.buffer]
            tensor.buffer = (data, sharing.setdefault(tensor.buffer, len(sharing))) if data else 0
        for op in graph.operators or ():
            op.opcodeIndex = model.operatorCodes[op.opcodeIndex]
            outside = op.largeCustomOptionsOffset, op.largeCustomOptionsSize
            op.customOptions = stored(*outside, op.customOptions)
            op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0
            if op.builtinOptions is None:  # tflchef may name a table that it leaves out
                op.builtinOptionsType = 0
    for entry in model.metadata or ():
        entry.buffer = buffers[entry.buffer]
    unnamed = () if model.metadataBuffer is None else model.metadataBuffer
    model.metadataBuffer = [buffers[index] for index in unnamed]
    model.buffers = model.operatorCodes = None
    return _plain(model)


def _bytes(vector):
    return b"" if vector is None else np.asarray(vector, np.uint8).tobytes()


def _plain(value):
    """An absent field and an empty one mean the same."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "__dict__"):
        fields = {name: _plain(item) for name, item in vars(value).items()}
        return {name: item for name, item in fields.items() if item}
    return value

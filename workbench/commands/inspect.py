"""A model at a glance: its operators, types, shapes, scales and sizes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from flatbuf.dtype import DType
from flatbuf.edit import called_graphs
from flatbuf.model import ABSENT, Graph, Model, Op, Tensor
from flatbuf.tflite.buffers import pack, stored_size
from flatbuf.tflite.options import option_fields
from workbench.inputs.targets import Target, TargetLike, load_target
from workbench.support.text import count, dimensions, shorten, table, wrap

_NAME_ROOM = 200
_LISTED_VALUES = 8


def inspect(target: TargetLike, *, verbose: bool = False) -> str:
    """A description in 100 columns. `verbose` adds every option, and names and scales in full."""
    loaded = load_target(target)
    lines = list(_overview(loaded))
    for index, graph in enumerate(loaded.model.graphs):
        name = f' "{shorten(graph.name, 60)}"' if graph.name else ""
        lines += ["", f"Subgraph {index}{name}"] if len(loaded.model.graphs) > 1 else []
        lines += _detailed(graph) if verbose else _tables(graph)
    return "\n".join(lines) + "\n"


def _overview(target: Target) -> Iterator[str]:
    model = target.model
    labels = Counter(op.label for graph in model.graphs for op in graph.ops)
    parts = [
        count(labels.total(), "operator"),
        count(sum(len(graph.tensors) for graph in model.graphs), "operand"),
        *([count(len(model.graphs), "subgraph")] if len(model.graphs) > 1 else []),
        count(len(target.content), "byte"),
    ]
    yield from wrap(f"{shorten(target.name, _NAME_ROOM)}: {', '.join(parts)}", rest="  ")
    facts = [
        ("operators", ", ".join(f"{n} {shorten(label, 60)}" for label, n in labels.most_common())),
        ("constants", _constants(model)),
        ("made by", shorten(model.description, _NAME_ROOM)),
        ("metadata", _files(model.metadata)),
        ("attached", _files(model.attachments)),
        *(
            (
                "signature",
                f"{shorten(s.key, 60)}({_ends(s.inputs)}) -> {_ends(s.outputs)}"
                + f", in subgraph {s.graph}" * (len(model.graphs) > 1),
            )
            for s in model.signatures
        ),
        ("not read", "; ".join(model.uncarried)),
    ]
    for label, text in facts:
        yield from wrap(text, f"  {label:11}")


def _constants(model: Model) -> str:
    """Bytes by type. A buffer that several operands share counts once."""
    buffers = {
        (tensor.data.ctypes.data, tensor.data.size): tensor
        for graph in model.graphs
        for tensor in graph.tensors
        if tensor.data is not None
    }
    sizes: Counter[str] = Counter()
    for tensor in buffers.values():
        sizes[tensor.dtype] += _bytes(tensor)
    return ", ".join(f"{count(size, 'byte')} of {dtype}" for dtype, size in sizes.most_common())


def _files(entries: Sequence[tuple[str, bytes]]) -> str:
    return ", ".join(f"{shorten(name, 60)} ({count(len(data), 'byte')})" for name, data in entries)


def _ends(ends: Sequence[tuple[str, int]]) -> str:
    return ", ".join(f"{shorten(name, 60)}=#{index}" for name, index in ends)


def _tables(graph: Graph) -> Iterator[str]:
    roles = _roles(graph)
    operators = [
        [str(at), op.label, _flow(op), _output_shape(graph, op), _brief_options(op)]
        for at, op in enumerate(graph.ops)
    ]
    operands = [
        [
            f"#{index}",
            shorten(tensor.name, _NAME_ROOM),
            roles[index],
            tensor.dtype,
            _shape(tensor),
            _scale(tensor),
            _zero_point(tensor),
            f"{_bytes(tensor):,}",
        ]
        for index, tensor in enumerate(graph.tensors)
    ]
    if operators:
        yield ""
        yield from table([">op", "operator", "operands", "output", "options"], operators)
    yield ""
    yield from table(
        [">", "operand", "role", "type", "shape", ">scale", ">zero", ">bytes"], operands
    )


def _detailed(graph: Graph) -> Iterator[str]:
    yield ""
    for at, op in enumerate(graph.ops):
        yield from wrap(f"{op.label} version {op.version}: {_flow(op)}", f"{at:6}  ")
        options = [f"{name}={_value(value)}" for name, value in op.options.items()]
        if op.options and not op.options_type:
            options = ["no options table"]
        if op.custom_options:
            options.append(f"custom_options={_value(op.custom_options)}")
        if op.intermediates:
            options.append(f"intermediates={_operands(op.intermediates)}")
        yield from wrap(" ".join(options), " " * 10)
    yield ""
    roles = _roles(graph)
    for index, tensor in enumerate(graph.tensors):
        yield from wrap(graph.keys[index], f"{f'#{index}':>6}  ")
        about = [roles[index], f"{tensor.dtype} {_shape(tensor)}", count(_bytes(tensor), "byte")]
        yield from wrap(", ".join([*about, *_details(tensor)]), " " * 10)


def _details(tensor: Tensor) -> Iterator[str]:
    if quant := tensor.quant:
        if quant.scale.size > 1:
            yield f"{quant.scale.size:,} channels along dimension {quant.dimension}"
        for name in ("scale", "zero_point", "min", "max"):
            if (values := getattr(quant, name)).size:
                same = (values == values[0]).all()
                yield f"{name} {' '.join(map(str, values[:1] if same else values))}"
        if quant.blocks:
            yield f"blocks of {quant.blocks.size} with scales in #{quant.blocks.scales}"
    if tensor.data is not None and 0 < tensor.data.size <= _LISTED_VALUES:
        yield "values " + " ".join(shorten(str(value), 40) for value in tensor.data.flat)


def _roles(graph: Graph) -> Mapping[int, str]:
    def role(tensor: Tensor) -> str:
        if tensor.data is not None:
            return "sparse" if tensor.sparsity else "const"
        return "state" if tensor.is_variable else "temp"

    roles = dict(enumerate(map(role, graph.tensors)))
    return roles | dict.fromkeys(graph.outputs, "output") | dict.fromkeys(graph.inputs, "input")


def _flow(op: Op) -> str:
    return f"{_operands(op.inputs)} -> {_operands(op.outputs)}".strip()


def _operands(indices: Sequence[int]) -> str:
    return " ".join("-" if index == ABSENT else f"#{index}" for index in indices)


def _output_shape(graph: Graph, op: Op) -> str:
    return " ".join(dict.fromkeys(_shape(graph.tensors[index]) for index in op.outputs))


def _brief_options(op: Op) -> str:
    """What differs from a stride of 1 and the schema's defaults, with height × width as one."""
    options, words = dict(op.options), []
    for label, pattern in (
        ("", "filter_{}"),
        ("stride ", "stride_{}"),
        ("dilation ", "dilation_{}_factor"),
    ):
        names = map(pattern.format, ("d", "h", "w", "height", "width"))
        sizes = [options.pop(name) for name in names if name in options]
        if any(size != 1 for size in sizes):
            words.append(label + "x".join(map(str, sizes)))
    if callees := called_graphs(op):
        return f"calls subgraph {', '.join(map(str, callees))}"
    fields = option_fields(op.options_type)
    for name, value in options.items():
        plain = name not in fields or value == fields[name].default
        if name == "padding" or (name == "fused_activation_function" and not plain):
            words.append(_value(value))
        elif not plain and (name, value) not in (
            ("depth_multiplier", 1),
            ("pot_scale_int16", False),
        ):
            words.append(name if value is True else f"{name}={_value(value)}")
    return " ".join(words)


def _value(value: object) -> str:
    if isinstance(value, bytes):
        return f"({count(len(value), 'byte')})"
    if isinstance(value, tuple):
        return dimensions(value)
    if isinstance(value, bool):
        return str(value).lower()
    return str(np.float32(value) if isinstance(value, float) else value)


def _shape(tensor: Tensor) -> str:
    """A size that may change is marked with "?"."""
    signature = tensor.shape_signature or ()
    free = {axis for axis, size in enumerate(signature) if size == -1}
    return (
        f"[{','.join(f'{size}' + '?' * (axis in free) for axis, size in enumerate(tensor.shape))}]"
    )


def _scale(tensor: Tensor) -> str:
    if tensor.quant is None:
        return ""
    if tensor.quant.blocks:
        return f"blocks in #{tensor.quant.blocks.scales}"
    scales = tensor.quant.scale
    if scales.size > 1:
        return f"{scales.min():.2g}..{scales.max():.2g}"
    return f"{scales[0]:.6g}" if scales.size else ""


def _zero_point(tensor: Tensor) -> str:
    if tensor.quant is None or not tensor.quant.zero_point.size:
        return ""
    low, high = tensor.quant.zero_point.min(), tensor.quant.zero_point.max()
    return str(low) if low == high else f"{low}..{high}"


def _bytes(tensor: Tensor) -> int:
    if tensor.dtype is DType.STRING:
        return 0 if tensor.data is None else pack(tensor.data, tensor.dtype).size
    return stored_size(tensor.size if tensor.data is None else tensor.data.size, tensor.dtype)

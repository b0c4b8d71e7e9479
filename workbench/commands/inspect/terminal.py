"""`inspect` for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from flatbuf.edit import called_graphs
from flatbuf.model import ABSENT, Graph, Model, Op, Tensor
from flatbuf.tflite.options import option_fields
from flatbuf.versions import METADATA
from workbench.commands.inspect.summary import End, Inspection, operand_bytes, roles_of
from workbench.inputs.targets import Target
from workbench.linting.report import Footprint
from workbench.linting.terminal.layout import wrap
from workbench.support.text import count, dimensions, shorten, table

_NAME_ROOM = 200
_LISTED_VALUES = 8
_VELA = "by Vela, for an Ethos-U. Only that NPU runs it, and its layers cannot be seen or counted."


def render(loaded: Target, summary: Inspection, *, verbose: bool = False) -> str:
    """A description in 100 columns. `verbose` adds every option, and names and scales in full."""
    lines = list(_overview(loaded, summary))
    for index, graph in enumerate(loaded.model.graphs):
        name = f' "{shorten(graph.name, 60)}"' if graph.name else ""
        lines += ["", f"Subgraph {index}{name}"] if len(loaded.model.graphs) > 1 else []
        lines += _detailed(graph) if verbose else _tables(graph)
    return "\n".join(lines) + "\n"


def _overview(target: Target, summary: Inspection) -> Iterator[str]:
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
        ("footprint", _footprint(summary.footprint)),
        ("made by", shorten(model.description, _NAME_ROOM)),
        ("compiled", _VELA * summary.compiled_by_vela),
        ("runtime", _runtime(summary)),
        ("metadata", _files([entry for entry in model.metadata if entry[0] != METADATA])),
        ("attached", _files(model.attachments)),
        *(
            (
                "signature",
                f"{shorten(s.key, 60)}({_ends(s.inputs)}) -> {_ends(s.outputs)}"
                + f", in subgraph {s.graph}" * (len(model.graphs) > 1),
            )
            for s in model.signatures
        ),
        ("detector", _detector(summary.outputs)),
        ("not read", "; ".join(model.uncarried)),
    ]
    for label, text in facts:
        yield from wrap(text, f"  {label:11}")


def _footprint(size: Footprint) -> str:
    return (
        f"{size.macs:,} MACs; on TFLite Micro, {size.arena_bytes:,} bytes of arena and "
        f"{size.flash_bytes:,} of flash"
    )


def _runtime(summary: Inspection) -> str:
    stated, needed = summary.min_runtime_version, summary.needed_runtime
    says = f"min_runtime_version {shorten(stated, 40)}; " if stated else ""
    return "" if summary.compiled_by_vela else f"{says}its operators need TFLite {needed}"


def _detector(outputs: Sequence[End]) -> str:
    named = ((at, end) for at, end in enumerate(outputs) if end.meaning)
    return ", ".join(f"output {at} (#{end.index}) is {end.meaning}" for at, end in named)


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
        sizes[tensor.dtype] += operand_bytes(tensor)
    return ", ".join(f"{count(size, 'byte')} of {dtype}" for dtype, size in sizes.most_common())


def _files(entries: Sequence[tuple[str, bytes]]) -> str:
    return ", ".join(f"{shorten(name, 60)} ({count(len(data), 'byte')})" for name, data in entries)


def _ends(ends: Sequence[tuple[str, int]]) -> str:
    return ", ".join(f"{shorten(name, 60)}=#{index}" for name, index in ends)


def _tables(graph: Graph) -> Iterator[str]:
    roles = roles_of(graph)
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
            f"{operand_bytes(tensor):,}",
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
    roles = roles_of(graph)
    for index, tensor in enumerate(graph.tensors):
        yield from wrap(graph.keys[index], f"{f'#{index}':>6}  ")
        about = [
            roles[index],
            f"{tensor.dtype} {_shape(tensor)}",
            count(operand_bytes(tensor), "byte"),
        ]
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

"""A Model as recipe text that compiles back to the same model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.errors import InputError
from flatbuf.model import ABSENT, Blocks, Graph, Model, Op, Quant, Signature, Sparsity, Tensor
from flatbuf.recipe.compiler import DESCRIPTION, compile_text, default_graph_name
from flatbuf.recipe.ops.operators import ONE_SPELLING, operator_for
from flatbuf.recipe.ops.options import defaults, stored_table
from flatbuf.recipe.parsing import grammar
from flatbuf.recipe.printing.difference import differences
from flatbuf.recipe.printing.layout import Braces, Item, Values, lines, literal, numbers, setting
from flatbuf.recipe.printing.side_files import Files, SideFiles
from flatbuf.recipe.tensors import scales
from flatbuf.recipe.tensors.sparsity import INDEX_TYPES
from flatbuf.roles import LAYERS, bias_of
from flatbuf.tflite.options import option_fields
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from flatbuf.wording import printable

_BULK_BYTES = 1 << 20


@dataclass(frozen=True)
class Decompiled:
    text: str
    files: Mapping[str, bytes]
    """The side files, by their path from the recipe's folder."""


def decompile(
    model: Model, *, data_folder: str | None = "data", comment: str = "", source: str = "the model"
) -> Decompiled:
    """Large constants go to files in `data_folder`; with None, they stand in the text.

    `comment` heads the recipe. The result is compiled again and compared with `model`, so that
    whatever the language cannot carry is an error and never a loss.
    """
    try:
        if model.uncarried:
            raise InputError(f"a recipe cannot hold {'; '.join(model.uncarried[:5])}.")
        model = _as_stored(model)
        side = SideFiles(data_folder)
        heading = "\n".join(f"# {printable(line)}".rstrip() for line in comment.splitlines())
        text = "\n\n".join(filter(None, [heading, *_sections(model, side)])) + "\n"
        again = compile_text(text, source="the recipe would have this error", folder=side.contents)
        if lost := list(islice(differences(model, _as_stored(again.model)), 5)):
            cause = f"a recipe would change {', '.join(lost)}."
            raise InputError(" ".join([cause, *again.warnings[:1]]))
    except InputError as error:
        raise InputError(f"{printable(source)}: cannot decompile it: {error}") from None
    return Decompiled(text, Files(side.contents))


def _as_stored(model: Model) -> Model:
    """As a file would give it back. Large constants that it stores as they are skip the trip."""
    hollow = _with_data(model, lambda g, i, tensor: None if _is_bulk(tensor) else tensor.data)

    def restored(g: int, i: int, tensor: Tensor) -> Array | None:
        original = model.graphs[g].tensors[i]
        return original.data if _is_bulk(original) else tensor.data

    stored = _with_data(read_model(write_model(hollow), "the model"), restored)
    has_bulk = any(_is_bulk(tensor) for graph in model.graphs for tensor in graph.tensors)
    return replace(stored, external_data=model.external_data) if has_bulk else stored


def _is_bulk(tensor: Tensor) -> bool:
    data, dtype = tensor.data, tensor.dtype
    if data is None or data.nbytes < _BULK_BYTES or dtype is DType.STRING or dtype.bits < 8:
        return False
    return (data.shape, data.dtype) == (tensor.shape, dtype.numpy)


def _with_data(model: Model, data: Callable[[int, int, Tensor], Array | None]) -> Model:
    graphs = (
        replace(
            graph,
            tensors=tuple(replace(t, data=data(g, i, t)) for i, t in enumerate(graph.tensors)),
        )
        for g, graph in enumerate(model.graphs)
    )
    return replace(model, graphs=tuple(graphs))


def _sections(model: Model, side: SideFiles) -> Iterator[str]:
    versions: dict[str, int] = {}
    for op in (op for graph in model.graphs for op in graph.ops):
        versions[op.label] = max(op.version, versions.get(op.label, op.version))
    writers = [_GraphWriter(graph, versions, side) for graph in model.graphs]
    head = [
        f"version: {grammar.VERSION}",
        setting("description", model.description, DESCRIPTION),
        setting("ext_offset", model.external_data, False),
    ]
    yield _text([*head, *writers[0].settings(0)])
    yield from map(_text, writers[0].sections())
    for index, writer in enumerate(writers[1:], 1):
        parts = [_text(items, "  ") for items in [writer.settings(index), *writer.sections()]]
        yield "\n".join([f"graph {{  # {index}", "\n\n".join(filter(None, parts)), "}"])
    yield _text([_signature(signature, writers) for signature in model.signatures])
    metadata = [*model.metadata, *((None, content) for content in model.unnamed_metadata)]
    for kind, entries in (("metadata", metadata), ("attachment", model.attachments)):
        yield _text(
            Braces(kind, setting("name", name), side.raw(name or kind, content))
            for name, content in entries
        )


def _text(items: Iterable[Item], indent: str = "") -> str:
    return "\n".join(line for item in items for line in lines(item, indent))


class _GraphWriter:
    def __init__(self, graph: Graph, versions: Mapping[str, int], side: SideFiles) -> None:
        self.graph, self.versions, self.side = graph, versions, side
        self.names = _distinct_names(graph)
        self.has_rank = 2 * sum(tensor.has_rank for tensor in graph.tensors) > len(graph.tensors)
        self.scale_sources = _scale_sources(graph)

    def settings(self, index: int) -> list[Item]:
        return [
            setting("name", self.graph.name, default_graph_name(index)),
            setting("has_rank", self.has_rank, False),
            setting("debug_index", self.graph.debug_index, -1),
        ]

    def sections(self) -> list[list[Item]]:
        graph = self.graph
        return [
            [self._operand(index, tensor) for index, tensor in enumerate(graph.tensors)],
            [self._operation(op) for op in graph.ops],
            [self._named("input", graph.inputs), self._named("output", graph.outputs)],
        ]

    def _named(self, field: str, indices: Sequence[int]) -> Values:
        return Values(field, [literal("" if i == ABSENT else self.names[i]) for i in indices])

    def _operand(self, index: int, tensor: Tensor) -> Braces:
        signature = tensor.shape_signature
        return Braces(
            "operand",
            setting("name", self.names[index]),
            setting("stored_name", tensor.name, self.names[index]),
            [
                *_type_and_shape(tensor, self.has_rank),
                None if signature is None else _dims("shape_signature", signature),
                setting("is_variable", tensor.is_variable, False),
            ],
            self.side.filler(tensor),
            self._quant(index, tensor.quant) if tensor.quant else None,
            _sparsity(tensor.sparsity) if tensor.sparsity else None,
            *(Braces("variant", _type_and_shape(part, False)) for part in tensor.variants),
        )

    def _quant(self, index: int, quant: Quant) -> Braces:
        zero_point, sources = quant.zero_point, self.scale_sources.get(index)
        verbatim = bool(scales.count_fault(self.graph.tensors[index]))
        if not verbatim and quant.scale.size and (zero_point == zero_point[:1]).all():
            zero_point = zero_point[:1]
        return Braces(
            "quant",
            self._named("scale_from", sources)
            if sources
            else Values("scale", numbers(quant.scale)),
            [
                Values("zero_point", numbers(zero_point)),
                setting("quantized_dimension", quant.dimension, 0),
                setting("verbatim", verbatim, False),
            ],
            Values("min", numbers(quant.min)),
            Values("max", numbers(quant.max)),
            self._blockwise(quant.blocks) if quant.blocks else None,
            setting("custom", quant.custom),
        )

    def _blockwise(self, blocks: Blocks) -> Braces:
        return Braces(
            "blockwise",
            self._named("scales", [blocks.scales]),
            self._named("zero_points", [blocks.zero_points] * (blocks.zero_points != ABSENT)),
            setting("block_size", blocks.size, 0),
            Values("block_shape", list(map(str, blocks.shape))),
            None if blocks.axes is None else f"quantized_dimensions: {list(blocks.axes)}",
        )

    def _operation(self, op: Op) -> Braces:
        custom = op.code == "CUSTOM" or op.custom_options
        return Braces(
            "operation",
            [
                setting("type", operator_for(op.code).name),
                setting("custom_code", op.custom_code),
                setting("version", op.version, 1),
                setting("pin_version", op.version != self.versions[op.label], False),
                setting("debug_index", op.debug_index, -1),
            ],
            self._named("input", op.inputs),
            self._named("output", op.outputs),
            self._named("intermediate", op.intermediates),
            Values("mutating_input", list(map(literal, op.mutating_inputs))),
            *_options(op),
            Braces("custom_options", self.side.raw(op.label, op.custom_options))
            if custom
            else None,
        )


def _distinct_names(graph: Graph) -> list[str]:
    """`Graph.keys`, made distinct even where a tensor is itself called NAME#INDEX."""
    names: dict[str, None] = {}
    for index, key in enumerate(graph.keys):
        while key in names:
            key += f"#{index}"
        names[key] = None
    return list(names)


def _scale_sources(graph: Graph) -> dict[int, tuple[int, int]]:
    """The per-channel biases whose scales are, to the bit, the input's times the weights'."""
    found = {}
    for op in graph.ops:
        if (bias := bias_of(op)) is None:
            continue
        x, weights = op.inputs[LAYERS[op.code].data], op.inputs[LAYERS[op.code].weights]
        if ABSENT in (x, weights):
            continue
        x_scale, weight_scale, bias_scale = (
            (graph.tensors[index].quant or Quant()).scale for index in (x, weights, bias)
        )
        if x_scale.size == 1 < weight_scale.size:
            quant = graph.tensors[bias].quant or Quant()
            derived = scales.with_scales(quant, scales.product([x_scale, weight_scale]))
            if quant.zero_point.size and derived.scale.tobytes() == bias_scale.tobytes():
                found[bias] = x, weights
    return {bias: sources for bias, sources in found.items() if not found.keys() & set(sources)}


def _type_and_shape(tensor: Tensor, has_rank: bool) -> list[Item]:
    shape = _dims("shape", tensor.shape)
    return [f"type: {tensor.dtype.name}", shape, setting("has_rank", tensor.has_rank, has_rank)]


def _dims(name: str, sizes: Sequence[int], *others: Item) -> Braces:
    return Braces(name, Values("dim", list(map(str, sizes))), *others)


def _options(op: Op) -> list[Item]:
    row, table = operator_for(op.code), op.options_type
    usual = defaults(row, table)
    items: list[Item] = []
    for name, field in option_fields(table).items():
        value = op.options[name]
        # Padding is always spelt out: a recipe's default is not the one that people expect.
        if repr(value) != repr(usual[name]) or name == "padding":
            values = value if isinstance(value, tuple) else (value,)
            texts = [str(part) if field.is_enum else literal(part) for part in values]
            items.append(Values(ONE_SPELLING.get(name, name), texts))
    has_block = bool(items or (row.bare and usual))
    return [
        None if table == stored_table(row, has_block) else f"options_type: {table or 'NONE'}",
        Braces(row.block or "options", items) if has_block else None,
    ]


def _sparsity(sparsity: Sparsity) -> Braces:
    names = {np.dtype(held): name for name, held in INDEX_TYPES.items()}
    dimensions = (
        Braces(
            "dim_metadata",
            [f"format: {dimension.format}", setting("dense_size", dimension.dense_size, 0)],
            *(
                _dims(f"array_{name}", values.tolist(), f"type: {names[values.dtype]}")
                for name in ("segments", "indices")
                if (values := getattr(dimension, name)) is not None
            ),
        )
        for dimension in sparsity.dimensions
    )
    return Braces(
        "sparsity",
        _dims("traversal_order", sparsity.traversal_order),
        _dims("block_map", sparsity.block_map) if sparsity.block_map else None,
        *dimensions,
    )


def _signature(signature: Signature, writers: Sequence[_GraphWriter]) -> Braces:
    names = writers[signature.graph].names
    return Braces(
        "signature_def",
        [setting("signature_key", signature.key), setting("subgraph_index", signature.graph, 0)],
        *(
            Braces(side, setting("name", name), setting("tensor", names[index]))
            for side, ends in (("inputs", signature.inputs), ("outputs", signature.outputs))
            for name, index in ends
        ),
    )

"""A graph's `operand` blocks, compiled to tensors."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import ABSENT, Blocks, Quant, Tensor
from flatbuf.recipe import limits
from flatbuf.recipe.job import Job
from flatbuf.recipe.names import Names
from flatbuf.recipe.parsing.fields import Node
from flatbuf.recipe.tensors import scales
from flatbuf.recipe.tensors.fillers import Filler
from flatbuf.recipe.tensors.sparsity import dims, made_sparse, written_sparsity
from flatbuf.recipe.tensors.values import Unusable
from flatbuf.wording import quoted


def compile_operands(graph: Node, graph_index: int, names: Names, job: Job) -> tuple[Tensor, ...]:
    nodes = graph.all("operand")
    operands = [_Operand(node, graph.get("has_rank", False), names, job) for node in nodes]
    # Those that borrow their scales come last, so that they may name a later operand.
    for operand in sorted(operands, key=lambda operand: operand.borrows):
        if fault := operand.node.sound and operand.contradiction():
            job.problems.error(*fault)
        elif operand.node.sound:
            with suppress(Unusable):
                operand.finish(operands, graph_index)
    return tuple(operand.tensor for operand in operands)


def _variant(node: Node) -> Tensor:
    dtype = DType[node.get("type", "FLOAT32")]
    return Tensor("", dtype, dims(node, "shape"), has_rank=node.get("has_rank", False))


class _Operand:
    def __init__(self, node: Node, has_rank: bool, names: Names, job: Job) -> None:
        self.node, self.names, self.job = node, names, job
        self.quant_node: Node | None = node.get("quant")
        self.borrows = self.quant_node is not None and "scale_from" in self.quant_node
        self.fit: str | None = self.quant_node.get("fit") if self.quant_node else None
        self.finished = False
        self.tensor = Tensor(
            name=node.get("stored_name", node.get("name", "")),
            dtype=DType[node.get("type", "FLOAT32")],
            shape=dims(node, "shape"),
            is_variable=node.get("is_variable", False),
            shape_signature=dims(node, "shape_signature") if "shape_signature" in node else None,
            has_rank=node.get("has_rank", has_rank),
            variants=tuple(map(_variant, node.all("variant"))),
        )

    def contradiction(self) -> tuple[int, str, str] | None:
        """The place, cause and way out, if the operand's fields cannot all hold."""
        node, shape, quant = self.node, self.tensor.shape, self.quant_node
        if min(shape, default=0) < 0:
            at = node["shape"].at("dim", shape.index(min(shape)))
            return at, "a size is negative", "Write 1 here, and -1 in shape_signature { … }."
        if node.get("make_sparse") and ("sparsity" in node or "filler" not in node or not shape):
            way_out = "Give it a shape and a filler, and no sparsity block."
            return node.at("make_sparse"), "this operand cannot be made sparse", way_out
        if quant and sum(name in quant for name in ("scale", "scale_from", "fit")) > 1:
            way_out = "Keep one of scale, scale_from and fit."
            return quant.at(), "the scales are given twice", way_out
        if quant and self.fit and ("filler" not in node or 0 in shape or "zero_point" in quant):
            way_out = "Give it values and no zero_point, or write the scales out."
            return quant.at("fit"), "fit takes scales and zero points from the values", way_out
        return None

    def finish(self, operands: "list[_Operand]", graph_index: int) -> None:
        if self.quant_node:
            self.tensor = replace(self.tensor, quant=self._quant(self.quant_node, operands))
            scales.check_quant(self.tensor, self.quant_node, self.job)
        if "sparsity" in self.node:
            sparsity = written_sparsity(self.node["sparsity"], self.job.problems)
            self.tensor = replace(self.tensor, sparsity=sparsity)
        if "filler" in self.node:
            identity = f"{graph_index}:{self.node['name']}"
            self._fill(Filler(self.node["filler"], self.tensor, identity, self.job))
        self.finished = True

    def _quant(self, node: Node, operands: "list[_Operand]") -> Quant:
        quant = scales.written_quant(node)
        if self.borrows:
            quant = scales.with_scales(quant, self._borrowed(node, operands))
        if blocks := node.get("blockwise"):
            tensors = (
                self.names.find(blocks[name], blocks.at(name)) if name in blocks else ABSENT
                for name in ("scales", "zero_points")
            )
            size, shape = blocks.get("block_size", 0), tuple(blocks.all("block_shape"))
            axes = (
                tuple(blocks["quantized_dimensions"]) if "quantized_dimensions" in blocks else None
            )
            quant = replace(quant, blocks=Blocks(next(tensors), next(tensors), size, shape, axes))
        return quant if node.get("verbatim") else scales.spread(quant)

    def _borrowed(self, node: Node, operands: "list[_Operand]") -> Array:
        found = []
        for place, index in enumerate(self.names.find_all(node, "scale_from")):
            source = operands[index]
            if index == ABSENT or not (source.finished or source.borrows):
                raise Unusable  # Its own error says why.
            if source.tensor.quant is None or not source.tensor.quant.scale.size:
                cause = f"{quoted(node['scale_from'][place])} has no scales to take"
                way_out = "Name an operand with scales; if it uses scale_from too, put it first."
                self.job.problems.error(node.at("scale_from", place), cause, way_out)
                raise Unusable
            found.append(source.tensor.quant.scale)
        self.job.borrowed_scales += sum(scale.size for scale in found)
        if self.job.borrowed_scales > limits.VALUES:
            cause = f"a recipe may take {limits.VALUES:,} scales at most with scale_from"
            self.job.problems.fatal(node.at("scale_from"), cause, "Split the model.")
        if len(counts := {scale.size for scale in found} - {1}) > 1:
            cause = f"these operands have {' and '.join(map(str, sorted(counts)))} scales"
            self.job.problems.error(node.at("scale_from"), cause, "Only equal counts multiply.")
            raise Unusable
        return scales.product(found)

    def _fill(self, filler: Filler) -> None:
        if self._is_real(filler):
            self._quantize(filler)
        else:
            data = filler.values(self.tensor.dtype)
            if data.size == self.tensor.size and self.tensor.sparsity is None:
                data = data.reshape(self.tensor.shape)
            self.tensor = replace(self.tensor, data=data)
        if self.node.get("make_sparse") and self.tensor.data is not None:
            if self.tensor.data.size != self.tensor.size or self.tensor.dtype is DType.STRING:
                cause = "make_sparse needs one number for each element"
                filler.refuse("tag", cause, "Remove make_sparse, or fill the whole shape.")
            self.tensor = made_sparse(self.tensor, self.tensor.data)

    def _is_real(self, filler: Filler) -> bool:
        if self.fit and not filler.node.get("real", True):
            filler.refuse("real", "fit needs real values", "Remove this, or write the scales out.")
        if self.fit or "real" in filler.node:
            return bool(self.fit or (filler.node["real"] and not self.tensor.dtype.is_float))
        if not filler.truncates_to_zero():
            return False
        if self.job.fillers == "auto" and self.tensor.is_quantized:
            self.job.taken_as_real.append(self.tensor.name)
            return True
        name = quoted(self.tensor.name)
        message = f"{name} is all zeros, since each draw is truncated to a whole number"
        self.job.problems.warn(filler.node.at(), message)
        return False

    def _quantize(self, filler: Filler) -> None:
        tensor, quant = self.tensor, self.tensor.quant
        if quant is None or not tensor.dtype.is_integer or not (self.fit or quant.scale.size):
            way_out = (
                "Give the operand an integer type, and quant { scale: … } or quant { fit: … }."
            )
            filler.refuse("real", "these real values cannot be quantized", way_out)
        if filler.count != tensor.size:
            filler.refuse("count", "real values must fill the whole shape", "Correct the shape.")
        drawn = filler.values(DType.FLOAT64).reshape(tensor.shape)
        if not np.isfinite(drawn).all():
            filler.refuse("arg", "NaN and infinity cannot be quantized", "Use finite values.")
        if self.fit:
            if self.fit == "PER_CHANNEL" and not 0 <= quant.dimension < drawn.ndim:
                cause = (
                    f"shape {list(tensor.shape)} has no dimension {quant.dimension} to fit along"
                )
                self.job.problems.error(self.node.at("quant"), cause, "Set quantized_dimension.")
                raise Unusable
            quant = scales.fitted(quant, drawn, tensor.dtype, self.fit == "PER_CHANNEL")
        if fault := scales.count_fault(tensor):
            if self.node["quant"].get("verbatim"):
                filler.refuse(
                    "real", f"these real values cannot be quantized: {fault[0]}", fault[1]
                )
            # The fault is an error already, or is left for lint, which needs only a stand-in.
            self.tensor = replace(tensor, data=np.zeros(tensor.shape, tensor.dtype.numpy))
        else:
            data = scales.quantized(drawn, quant, tensor.dtype)
            self.tensor = replace(tensor, data=data, quant=quant, drawn=drawn)

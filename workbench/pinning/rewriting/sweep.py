"""One pass over a subgraph: its scales, then the operators to replace, then the layers' weights."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from flatbuf.model import Op
from flatbuf.movement import CARRIED, carried_inputs
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.operand import Format
from kernels_ref.registry import INT8S
from workbench.pinning.proof.proving import grid_of
from workbench.pinning.rewriting import averages, functions, resizes
from workbench.pinning.rewriting.draft import Draft, Unfit, require_fixed_sizes
from workbench.pinning.rewriting.layers import data_of, has_plain_weights, pin_layer
from workbench.pinning.rewriting.scales import FUNCTIONS, ScaleSearch
from workbench.pinning.rewriting.softmax import softmax

_Replacement = tuple[str, Callable[[], None]]
"""What an operator becomes, in words, and the function that adds that to the draft."""


class Sweep:
    def __init__(self, draft: Draft, margin: bool, keep: Collection[str]) -> None:
        self._draft, self._margin, self._keep = draft, margin, keep
        self._before = [*draft.tensors]
        self._search = ScaleSearch(draft, margin)

    def run(self) -> dict[Op, str]:
        """Returns why each operator that was left as it is could not be replaced."""
        self._search.run()
        obstacles = {}
        for op in [op for op in self._draft.ops if op not in self._draft.unknown]:
            try:
                if has_plain_weights(self._draft, op):
                    self._draft.attempt(partial(self._pin_layer, op))
                elif not self._draft.proof(op).proved or self._is_improved_on(op):
                    self._replace(op)
            except Unfit as obstacle:
                obstacles[op] = str(obstacle)
            except (Unsupported, InvalidOperator):
                continue  # Its proof gives the reason.
        return obstacles

    def _pin_layer(self, op: Op) -> bool:
        draft, x = self._draft, data_of(op)
        # The tensor that a bridge added has no scale from before, and counts as changed.
        ends = (x, op.outputs[0])
        is_stale = any(self._before[i : i + 1] != [draft.tensors[i]] for i in ends)
        if not is_stale and self._search.is_done(op):
            return False
        pinned = pin_layer(draft, op, float(Format(self._before[x]).scale), self._margin)
        draft.require_proved([] if is_stale else [pinned])
        return is_stale or self._search.is_done(pinned)

    def _is_improved_on(self, op: Op) -> bool:
        """A pool has one rule in LiteRT, but it can meet ties, and other engines have their own."""
        return self._margin and op.code == "AVERAGE_POOL_2D"

    def _replace(self, op: Op) -> None:
        draft, obstacle = self._draft, None

        def apply(description: str, build: Callable[[], None]) -> bool:
            added = draft.substitute(op, build)
            draft.record(op, description)
            # A change of scale that is added here is the next sweep's to settle.
            draft.require_proved([] if op.code == "CONCATENATION" else added)
            return True

        for description, build in self._replacements(op):
            if op.code in self._keep:
                raise Unfit("it was to be kept")
            try:
                draft.attempt(partial(apply, description, build))
                return
            except Unfit as reason:
                obstacle = reason
        if obstacle:
            raise obstacle

    def _replacements(self, op: Op) -> Iterator[_Replacement]:
        draft = self._draft
        if not (op.inputs and op.outputs and draft.tensors[op.outputs[0]].is_quantized):
            return
        x = draft.tensors[op.inputs[0]]
        operator = draft.operator(op)
        if op.code == "QUANTIZE" and x.dtype.is_float:
            if (source := operator.source()) and not draft.proof(source.op).proved:
                raise Unfit("that input already differs between runtimes")
            build = partial(functions.snapped_quantize, draft, op)
            yield "has its input first rounded to whole steps, in float", build
        if op.code == "SOFTMAX" and x.dtype not in INT8S:
            raise Unfit("only an 8-bit one can be rewritten")
        if x.dtype not in INT8S or not x.is_quantized:
            return
        if op.code in CARRIED and op.code != "CONCATENATION" and any(self._off_grid(op)):
            return  # LiteRT ignores the change of scale, and a replacement would not.
        if op.code in FUNCTIONS:
            if op.code in functions.AS_ACTIVATION and draft.tensors[op.outputs[0]].dtype in INT8S:
                yield "is now an ADD of zero", partial(functions.as_sum_with_zero, draft, op)
            if op.code == "LEAKY_RELU" and 0 < op.options["alpha"] < 1:
                yield "is now a MAXIMUM of two lines", partial(functions.as_larger_line, draft, op)
            yield "is now a table", partial(functions.tabulated, draft, operator)
        elif op.code in ("MEAN", "SUM"):
            yield "is now a depthwise convolution", partial(averages.reduction, draft, op)
        elif op.code == "AVERAGE_POOL_2D":
            yield "is now a depthwise convolution", partial(averages.average_pool, draft, op)
        elif op.code == "SOFTMAX":
            yield "is now tables, two convolutions and a MUL", partial(softmax, draft, op)
        elif op.code == "RESIZE_BILINEAR":
            yield "is now two convolutions", partial(resizes.bilinear, draft, op, operator)
        elif op.code == "RESIZE_NEAREST_NEIGHBOR":
            yield "is now two GATHERs", partial(resizes.nearest, draft, op, operator)
        elif op.code == "SPACE_TO_BATCH_ND":
            yield "has its padding done by a PAD", partial(self._padded_first, op)
        elif op.code == "CONCATENATION" and any(self._off_grid(op)):
            yield "has its inputs first brought to its scale", partial(self._on_one_grid, op)

    def _off_grid(self, op: Op) -> list[bool]:
        tensors = self._draft.tensors
        return [grid_of(tensors[i]) != grid_of(tensors[op.outputs[0]]) for i in carried_inputs(op)]

    def _on_one_grid(self, op: Op) -> None:
        draft, inputs = self._draft, [*op.inputs]
        for at, is_off in enumerate(self._off_grid(op)):
            if is_off:
                inputs[at] = draft.derived(
                    inputs[at], "joined", quant=draft.tensors[op.outputs[0]].quant
                )
                draft.op("QUANTIZE", [op.inputs[at]], [inputs[at]])
        draft.ops.append(replace(op, inputs=tuple(inputs)))

    def _padded_first(self, op: Op) -> None:
        """TFLite Micro never sets the value with which a SPACE_TO_BATCH_ND pads."""
        draft, (x, blocks, paddings) = self._draft, op.inputs
        given, spatial = draft.tensors[x], draft.tensors[paddings].data
        if spatial is None:
            raise Unfit("its paddings are computed")
        require_fixed_sizes(given)
        draft.release(paddings)
        sides = np.zeros((len(given.shape), 2), np.int32)
        sides[1 : 1 + len(spatial)] = spatial
        padded = draft.derived(x, "padded", (given.shape + sides.sum(axis=1)).tolist())
        draft.op("PAD", [x, draft.integers(padded, "sides", sides)], [padded])
        none = draft.integers(padded, "none", np.zeros_like(spatial))
        draft.ops.append(replace(op, inputs=(padded, blocks, none)))

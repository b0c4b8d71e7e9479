"""Settles the activations' scales, for the operators that have no weights to absorb a change."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from flatbuf.dtype import DType
from flatbuf.model import Op
from flatbuf.roles import LAYERS, bias_of
from kernels_ref.errors import InvalidOperator, Unsupported
from workbench.pinning.rewriting import candidates
from workbench.pinning.rewriting.candidates import Scales
from workbench.pinning.rewriting.draft import Draft
from workbench.pinning.rewriting.functions import made_even, signed_twin
from workbench.pinning.rewriting.groups import Groups
from workbench.pinning.rewriting.layers import data_of, has_plain_weights
from workbench.pinning.rewriting.multipliers import MARGIN

FUNCTIONS = (
    *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LEAKY_RELU", "HARD_SWISH", "ELU", "GELU"),
    *("LOGISTIC", "TANH", "EXP", "LOG", "SQRT", "RSQRT", "ABS", "QUANTIZE"),
)
_SUMS = ("ADD", "SUB")
_PRODUCTS = ("BATCH_MATMUL", "FULLY_CONNECTED")
_OTHERS = ("MUL", "DIV", "PRELU", "SQUARED_DIFFERENCE", "DEQUANTIZE", "SOFTMAX", "MAX_POOL_2D")
_INDIFFERENT = ("MEAN", "SUM", "ARG_MAX", "ARG_MIN", "SHAPE")
_FIXED_OUTPUT = ("LOGISTIC", "TANH", "SOFTMAX")

_Accept = Callable[[Op], bool]


class ScaleSearch:
    """Each operator in turn takes the scales that it needs, and holds them against the rest."""

    def __init__(self, draft: Draft, margin: bool) -> None:
        self._draft, self._margin = draft, margin
        self._layers = {op for op in draft.ops if has_plain_weights(draft, op)}
        known = [op for op in draft.ops if op not in draft.unknown]
        self._searched = {op for op in known if self._is_searched(op)}
        indifferent = (op for op in known if op.code in _INDIFFERENT)
        self._groups = Groups(draft, {*self._layers, *self._searched, *indifferent})
        for op in draft.ops:
            if op in self._layers:
                self._groups.hold(index for index in op.inputs if index != data_of(op))
            if op.code in _FIXED_OUTPUT:
                self._groups.hold(op.outputs)
            if self.is_done(op) and len(draft.proof(op).rules) > 1:
                self._groups.hold(op.inputs + op.outputs)

    def is_done(self, op: Op) -> bool:
        """Whether it is proved, and with a margin if it is of a kind that can have one."""
        proof = self._draft.proof(op)
        if not (proof.proved and self._margin) or proof.margin is None or op.code == "MUL":
            return proof.proved
        return proof.margin >= MARGIN or self._is_wide(op)

    def run(self) -> None:
        # Sums need two free scales for their margin, so the 8-bit ones choose first.
        ops = [op for op in self._draft.ops if op in self._layers or op in self._searched]
        for op in sorted(ops, key=lambda op: op.code not in _SUMS or self._is_wide(op)):
            settle = self._settle_layer if op in self._layers else self._settle
            with suppress(Unsupported, InvalidOperator):  # Its proof gives the reason.
                settle(op)

    def _is_searched(self, op: Op) -> bool:
        if op.code in _PRODUCTS:
            folded = self._draft.graph.folded
            is_computed = not self._draft.is_constant(op.inputs[1]) and op.inputs[1] not in folded
            return is_computed and bias_of(op) is None and self._is_quantized(op)
        return op.code in (*FUNCTIONS, *_SUMS, *_OTHERS) and self._is_quantized(op)

    def _is_quantized(self, op: Op) -> bool:
        ends = op.outputs if op.code == "QUANTIZE" else op.inputs[:2]
        return all(self._draft.tensors[index].is_quantized for index in ends)

    def _is_wide(self, op: Op) -> bool:
        return self._draft.tensors[op.outputs[0]].dtype is DType.INT16

    def _is_proved(self, op: Op) -> bool:
        return self._draft.proof(op).proved

    def _settle_layer(self, op: Op) -> None:
        is_ready = self.is_done(op) or self._suits_weights(op)
        if not is_ready:
            self._solve(op, self._suits_weights, bridged=True)
        # Most layers leave their scales free, since their weights can follow any.
        if self._is_wide(op) or not is_ready:
            self._groups.hold((data_of(op), *op.outputs))

    def _suits_weights(self, op: Op) -> bool:
        """Whether new weights can do the rest."""
        x, y = (self._draft.format(index) for index in (data_of(op), op.outputs[0]))
        if self._is_wide(op):
            return bool(np.frexp(x.scale)[0] == np.frexp(y.scale)[0])
        activation = op.options.get("fused_activation_function", "NONE")
        return y.limits(activation) == y.even_limits(activation)

    def _settle(self, op: Op) -> None:
        draft = self._draft
        if draft.tensors[op.inputs[0]].dtype.is_float or self._is_beyond_scales(op):
            return
        if self._is_wide(op) and op.options.get("pot_scale_int16") and not self._is_proved(op):
            op = self._without_shifts(op)
        if op.code in _PRODUCTS and not self.is_done(op):
            draft.attempt(partial(self._solve_product, op))
        elif not self.is_done(op):
            if self._margin:
                self._search(op, self._for_margin(op), self.is_done)
            if not self._is_proved(op):
                # A function of one byte has a better way out than a bridge: a table.
                is_byte = op.code in FUNCTIONS and draft.tensors[op.inputs[0]].dtype.bits == 8
                self._solve(op, self._is_proved, bridged=not is_byte and op.code != "SOFTMAX")
        if op not in draft.ops or len(draft.proof(op).rules) > 1:
            self._groups.hold(op.inputs + op.outputs)

    def _is_beyond_scales(self, op: Op) -> bool:
        x = self._draft.tensors[op.inputs[0]]
        if op.code == "SOFTMAX":
            return x.dtype.bits > 8 or x.shape[-1:] > (2,)
        return op.code in _PRODUCTS and (x.dtype.bits > 8 or self._is_wide(op))

    def _without_shifts(self, op: Op) -> Op:
        """With this option, only some runtimes replace the rescaling by a shift."""
        plain = replace(op, options={**op.options, "pot_scale_int16": False})
        return self._draft.substitute(op, partial(self._draft.ops.append, plain))[0]

    def _solve_product(self, op: Op) -> bool:
        """Computed weights are made even by a table, and the scales then follow a layer's."""
        draft = self._draft

        def build() -> None:
            even = made_even(draft, op.inputs[1])
            draft.ops.append(replace(op, inputs=(op.inputs[0], even, *op.inputs[2:])))

        product = draft.substitute(op, build)[-1]
        draft.record(op, "has its second input rounded to even steps by a table")
        self._groups.hold(product.inputs[1:2])
        return self.is_done(product) or self._solve(product, self.is_done, bridged=True)

    def _solve(self, op: Op, accept: _Accept, *, bridged: bool) -> bool:
        if self._search(op, self._for_proof(op), accept):
            return True
        return bridged and self._draft.attempt(partial(self._search_with_bridge, op, accept))

    def _search_with_bridge(self, op: Op, accept: _Accept) -> bool:
        """Free a scale that is held, as an input's or output's is, by converting to or from it."""
        draft = self._draft
        on_input = op.code == "DEQUANTIZE" or (op.code == "ADD" and self._is_wide(op))
        on_input |= op.code in _FIXED_OUTPUT
        held = op.inputs[0] if on_input else op.outputs[0]
        is_unsigned = op.code == "DEQUANTIZE" and draft.tensors[held].dtype is DType.UINT8
        own = signed_twin(draft, held) if is_unsigned else draft.derived(held, "pinned")

        def build() -> None:
            if on_input:
                draft.op("QUANTIZE", [held], [own])
                draft.ops.append(replace(op, inputs=(own, *op.inputs[1:])))
            else:
                draft.ops.append(replace(op, outputs=(own,)))
                draft.op("QUANTIZE", [own], [held])

        moved = draft.substitute(op, build)[on_input]
        where = "before" if on_input else "after"
        draft.record(op, f"has a change of scale {where} it, so that its operand keeps its own")
        return self._search(moved, self._for_proof(moved), accept)

    def _search(self, op: Op, choices: Iterable[Scales], accept: _Accept) -> bool:
        def apply(scales: Scales) -> bool:
            for group, scale in scales.items():
                self._groups.rescale(group, scale)
            return accept(op)

        return any(self._draft.attempt(partial(apply, scales)) for scales in choices)

    def _for_margin(self, op: Op) -> Iterator[Scales]:
        if self._is_wide(op) or op.code in ("MUL", "DIV", "PRELU", "SQUARED_DIFFERENCE"):
            return iter(())
        search = candidates.common_units if op.code in _SUMS else candidates.nudges
        return search(self._draft, self._groups, op)

    def _for_proof(self, op: Op) -> Iterator[Scales]:
        draft, groups = self._draft, self._groups
        nudges = candidates.nudges(draft, groups, op)
        if self._is_wide(op) and op.code not in _FIXED_OUTPUT:
            x = data_of(op) if op.code in LAYERS else op.inputs[0]
            pair = x, op.inputs[1] if op.code == "ADD" else op.outputs[0]
            return chain(candidates.powers_of_two(draft, groups, pair), nudges)
        if op.code in ("MUL", *_PRODUCTS) and not has_plain_weights(draft, op):
            return chain(candidates.divisors(draft, groups, op), nudges)
        return nudges

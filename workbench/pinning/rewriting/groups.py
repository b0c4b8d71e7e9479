"""The operands that must share one scale, and whether that scale may still change."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from flatbuf.model import Op, Quant
from flatbuf.movement import carried_inputs, carried_outputs
from kernels_ref.operand import Format
from workbench.pinning.proof.proving import grid_of
from workbench.pinning.rewriting.draft import Draft


class Groups:
    """A group is named by one of its tensors. A tensor added later is a free group of its own."""

    def __init__(self, draft: Draft, adapting: Collection[Op]) -> None:
        """`adapting` are the operators that take any scale, or that will be made to."""
        self._draft = draft
        self._members: dict[int, list[int]] = {}
        self._leaders: dict[int, int] = {}
        held = [*draft.boundary, *(i for i, t in enumerate(draft.tensors) if t.is_variable)]
        for op in draft.ops:
            carried = [*carried_inputs(op), *carried_outputs(op)]
            if carried_inputs(op) and self._share_a_grid(carried):
                self._join(carried)
            elif op not in adapting:
                held += op.inputs + op.outputs
        self._held: set[int] = set()
        self.hold(held)

    def of(self, index: int) -> int:
        return self._leaders.get(index, index)

    def hold(self, indices: Iterable[int]) -> None:
        self._held.update(map(self.of, indices))

    def free(self, indices: Iterable[int]) -> list[int]:
        groups = dict.fromkeys(map(self.of, indices))
        return [group for group in groups if group not in self._held and self._has_one_scale(group)]

    def rescale(self, group: int, scale: float) -> None:
        """Constants in the group are rounded again."""
        for index in self._members.get(group, [group]):
            tensor = self._draft.tensors[index]
            old, data = Format(tensor), tensor.data
            if data is not None:
                steps = np.rint((data - np.float64(old.zero)) * (float(old.scale) / scale))
                data = np.asarray(np.clip(steps + old.zero, *tensor.dtype.limits), data.dtype)
            quant = Quant.of(scale, old.zero)
            self._draft.tensors[index] = replace(tensor, data=data, quant=quant, drawn=None)

    def _has_one_scale(self, index: int) -> bool:
        tensor = self._draft.tensors[index]
        scales = tensor.quant.scale if tensor.quant and tensor.is_quantized else np.empty(0)
        return tensor.dtype.bits <= 16 and scales.size == 1 and 0 < scales[0] < np.inf

    def _share_a_grid(self, indices: list[int]) -> bool:
        grids = (grid_of(self._draft.tensors[index]) for index in indices)
        return all(map(self._has_one_scale, indices)) and len(set(grids)) == 1

    def _join(self, indices: list[int]) -> None:
        leader, *others = dict.fromkeys(map(self.of, indices))
        members = self._members[leader] = self._members.get(leader, [leader])
        for other in others:
            joining = self._members.pop(other, [other])
            self._leaders |= dict.fromkeys(joining, leader)
            members += joining

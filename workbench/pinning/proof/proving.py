"""Picks the proof for each operator. Nothing here knows how a model came to be as it is."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from flatbuf.edit import called_graphs
from flatbuf.model import Model, Tensor
from flatbuf.movement import CARRIED, carried_inputs, carried_outputs
from flatbuf.roles import LAYERS
from kernels_ref.accumulated import Accumulated
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.operand import Format
from kernels_ref.pointwise import Pointwise
from kernels_ref.results import Bounded, Exact, Result
from workbench.pinning.proof.agreement import Agreement, Operator, Unproved
from workbench.pinning.proof.exhaustive import every_combination, every_position, every_row
from workbench.pinning.proof.floats import every_multiple, rounds_once
from workbench.pinning.proof.records import Method, OperatorProof, Proof
from workbench.pinning.proof.thresholds import by_thresholds

Faults = Callable[[Model, int], Sequence[str]]
"""The faults, such as an overflow, that runtimes have at an operator of the first subgraph.

No rounding rule describes those. `lint` knows them, and it lies above this package.
"""

MARK = "workbench.pinned"
"""The metadata entry by which a model asks `lint` to check its proof."""

STATE = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


def prove(model: Model, faults: Faults) -> Proof:
    return Proof(
        tuple(
            prove_operator(model, subgraph, index, faults)
            for subgraph, graph in enumerate(model.graphs)
            for index in range(len(graph.ops))
        )
    )


def prove_operator(model: Model, subgraph: int, index: int, faults: Faults) -> OperatorProof:
    graph = model.graphs[subgraph]
    op = graph.ops[index]
    operand = graph.keys[op.outputs[0]] if op.outputs else None
    entry = OperatorProof(
        subgraph=subgraph, op_index=index, op=op.label, operand=operand, proved=False
    )
    try:
        with np.errstate(all="ignore"):
            agreement = _agreement(Operator.of(model, graph, index))
    except (Unproved, Unsupported, InvalidOperator) as reason:
        return replace(entry, reason=str(reason))
    if known := faults(replace(model, graphs=(graph,)), index):
        return replace(entry, reason=f"some runtimes get it wrong: {'; '.join(known)}")
    return replace(entry, proved=True, **vars(agreement))


def _agreement(operator: Operator) -> Agreement:
    op = operator.op
    # A call adds no rounding to that of its subgraphs, whose operators have their own proofs.
    if op.code in STATE or called_graphs(op):
        return Agreement(Method.NO_ROUNDING)
    if not op.outputs:
        raise Unproved("it has no output")
    _check_scales_are_read(operator)
    if _only_moves(operator):
        return Agreement(Method.NO_ROUNDING)  # Its shape or indices may be known only at run time.
    if rounds_once(operator):
        return Agreement(Method.ONE_RULE)
    if op.code == "RESIZE_NEAREST_NEIGHBOR" and operator.output.dtype.bits == 8:
        return every_position(operator)
    return _by_result(operator, operator.compute())


def _only_moves(operator: Operator) -> bool:
    op = operator.op
    if op.code not in CARRIED or operator.output.dtype.is_float:
        return False
    # The rules of a concatenation are for a change of scale, which has been ruled out.
    is_join = op.code == "CONCATENATION" and op.options.get("fused_activation_function") == "NONE"
    return not operator.step.kernel.rules or is_join


def _by_result(operator: Operator, result: Result) -> Agreement:
    code = operator.op.code
    if isinstance(result, Bounded):
        raise Unproved("it computes in float, where the last bits depend on the runtime")
    if result.untried:
        raise Unproved(result.untried)
    if isinstance(result, Accumulated) and code in LAYERS:
        return by_thresholds(operator, result)
    if isinstance(result, Exact):
        return Agreement(Method.NO_ROUNDING)
    if len(result.rules) == 1:
        return Agreement(Method.ONE_RULE, tuple(result.rules))
    if isinstance(result, Pointwise) or code == "ADD":
        return every_combination(operator)
    if code in _OTHERS:
        return _OTHERS[code](operator)
    raise Unproved(f"no proof is known that its rules agree: {', '.join(result.rules)}")


_OTHERS = {"DEQUANTIZE": every_combination, "QUANTIZE": every_multiple, "SOFTMAX": every_row}


def _check_scales_are_read(operator: Operator) -> None:
    """No rule describes a runtime that ignores a scale."""
    op, tensors = operator.op, operator.graph.tensors
    if op.code in CARRIED:
        carried = [*carried_inputs(op), *carried_outputs(op)]
        if len({grid_of(tensors[index]) for index in carried if tensors[index].is_quantized}) > 1:
            raise Unproved("its scale or zero point changes, which not every runtime honours")
    ends = (tensors[index] for index in op.inputs + op.outputs)
    if op.code.endswith("QUANTIZE") and any(t.quant and t.quant.scale.size > 1 for t in ends):
        raise Unproved("it has a scale per channel, which not every runtime honours")


def grid_of(tensor: Tensor) -> tuple[bytes, bytes]:
    stored = Format(tensor)
    return stored.scales.tobytes(), stored.zero_points.tobytes()

"""How LiteRT cuts a graph into the pieces that it hands to a delegate (graph_info.cc)."""

from collections import defaultdict
from collections.abc import Sequence

from flatbuf.model import Graph

KEPT_PARTITIONS = 3
"""The delegate's default `max_number_delegated_partitions`."""


def partitions(graph: Graph, eligible: Sequence[bool]) -> list[list[int]]:
    """The eligible operators' indices, piece by piece in the order of execution.

    The delegate and the CPU take turns, starting with whichever has the first operator, and each
    takes all that is ready for it. So an operator joins the first turn of its own kind that is
    no earlier than the turns of its inputs.
    """
    turn_of: dict[int, int] = {}
    pieces = defaultdict(list)
    for index, op in enumerate(graph.ops):
        turn = max((turn_of.get(tensor, 0) for tensor in op.inputs), default=0)
        turn += (turn + (eligible[index] != eligible[0])) % 2
        turn_of |= dict.fromkeys(op.outputs, turn)
        if eligible[index]:
            pieces[turn].append(index)
    return [pieces[turn] for turn in sorted(pieces)]

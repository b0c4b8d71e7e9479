"""A function that the converter left in float, between a DEQUANTIZE and a QUANTIZE, as a table."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from flatbuf.model import Op
from kernels_ref.errors import Unsupported
from kernels_ref.ops.elementwise.functions import FUNCTIONS
from kernels_ref.registry import INT8S
from workbench.pinning.proof.agreement import Operator
from workbench.pinning.rewriting.draft import Draft, Unfit
from workbench.pinning.rewriting.functions import tabulated


def tabulate_islands(draft: Draft, keep: Collection[str]) -> None:
    for op in [op for op in draft.ops if op.code == "QUANTIZE" and op not in draft.unknown]:
        chain = _island(draft, op)
        if chain and not any(link.op.code in keep for link in chain):
            with suppress(Unfit, Unsupported):
                draft.attempt(partial(_replace, draft, chain))


def _island(draft: Draft, quantize: Op) -> list[Operator]:
    """The operators from the DEQUANTIZE on, if nothing else reads what lies between them."""
    readers = Counter([*draft.boundary, *(index for op in draft.ops for index in op.inputs)])
    chain = [draft.operator(quantize)]
    while (source := chain[0].source()) and readers[chain[0].op.inputs[0]] == 1:
        chain.insert(0, source)
        if source.op.code not in FUNCTIONS:
            break
    is_whole = chain[0].op.code == "DEQUANTIZE" and chain[0].input().dtype in INT8S
    return chain if is_whole and chain[-1].output.dtype in INT8S else []


def _replace(draft: Draft, chain: list[Operator]) -> bool:
    for link in chain[:-1]:
        draft.remove(link.op)
    draft.require_proved(draft.substitute(chain[-1].op, partial(tabulated, draft, *chain)))
    draft.record(chain[1].op, "is now a table, with the conversions around it")
    return True

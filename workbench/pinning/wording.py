"""A proof in words, for `pin`, `quantize --pin` and `lint`."""

from collections import defaultdict
from collections.abc import Iterable

from workbench.pinning.proof.records import OperatorProof, Proof
from workbench.pinning.rewriting.draft import Change
from workbench.support.text import count, table, wrap

_SHOWN = 10


def conclusion(proof: Proof) -> str:
    total, unproved = len(proof.operators), len(proof.unproved)
    if unproved:
        return f"{unproved:,} of {count(total, 'operator')} could not be proved."
    return f"Every known rule gives the same bits for every input, in {count(total, 'operator')}."


def proof_lines(proof: Proof, *, verbose: bool = False) -> list[str]:
    """The conclusion, a row for each kind of operator, and the reasons."""
    lines = wrap(conclusion(proof), "PASS  " if proof.proved else "FAIL  ")
    kinds: dict[tuple[str, str], list[OperatorProof]] = defaultdict(list)
    for entry in proof.operators:
        if entry.rules or not entry.proved or verbose:
            kinds[entry.op, entry.method or "unproved"].append(entry)
    rows = [
        [op, f"{len(entries):,}", method, margin(entries)]
        for (op, method), entries in kinds.items()
    ]
    if rest := len(proof.operators) - sum(map(len, kinds.values())):
        rows.append(["the others", f"{rest:,}", "no rounding", ""])
    lines += ["", *table(["operator", ">count", "proof", ">margin"], rows)]
    if proof.rules:
        lines += wrap(f"Rules covered: {', '.join(proof.rules)}.", "  ", "    ")
    reasons = [f"{place(entry)}: {entry.reason}" for entry in proof.unproved]
    return lines + section("Not proved:", reasons, verbose=verbose)


def section(heading: str, items: list[str], *, verbose: bool) -> list[str]:
    shown = items if verbose else items[:_SHOWN]
    more = [f"and {len(items) - _SHOWN:,} more"] * (len(shown) < len(items))
    lines = [line for item in shown + more for line in wrap(item, "  ", "      ")]
    return ["", heading, *lines] if items else []


def place(entry: OperatorProof | Change) -> str:
    return f"subgraph {entry.subgraph}, " * bool(entry.subgraph) + f"{entry.op_index} {entry.op}"


def margin(entries: Iterable[OperatorProof]) -> str:
    """The narrowest, as a fraction of a step."""
    least = min((entry.margin for entry in entries if entry.margin is not None), default=None)
    if least is None:
        return ""
    return f"1/{1 / least:,.0f}" if least > 1e-5 else "none"

"""Proves again, from the file alone, what `workbench pin` claims of a model."""

from collections.abc import Iterator

from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import File, Value
from workbench.pinning.proof.proving import MARK, prove
from workbench.pinning.wording import place


@rule(
    "pinned",
    Severity.ERROR,
    File,
    remedy="If the model was edited after `workbench pin`, pin it again. If `pin` itself left the "
    "operator unproved, disable this rule.",
)
def pinned(file: File) -> Iterator[Hit]:
    """An operator of a pinned model is not proved to give the same bits under every known rule.
    If all are, a note names the rules."""
    from workbench.linting.run import pinning_faults  # That module loads this one.

    if MARK not in dict(file.model.metadata):
        return
    proof = prove(file.model, pinning_faults)
    for entry in proof.unproved:
        outputs = file.model.graphs[entry.subgraph].ops[entry.op_index].outputs
        operand = Value(file.model, entry.subgraph, outputs[0]) if outputs else None
        yield Hit(f"is not proved in operator {place(entry)}: {entry.reason}", operand)
    if proof.proved:
        rules = ", ".join(proof.rules) or "none, as nothing is rounded"
        message = f"is pinned: every operator is proved for all inputs under these rules: {rules}"
        yield Hit(message, None, Severity.NOTE, operators=len(proof.operators), rules=rules)

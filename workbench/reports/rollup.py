"""Several operands' figures as one: a block's, or those of all operators of one kind."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from workbench.inputs.blocks import Block
from workbench.reports.report import Difference, ProducedRow, Report, Run, Verdict


@dataclass(frozen=True)
class BlockResult:
    block: Block
    run: Run
    rows: list[ProducedRow]

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(self.rows)

    @property
    def introduced(self) -> Difference | None:
        return total(row.introduced for row in self.rows)

    @property
    def accumulated(self) -> Difference | None:
        """At the block's outputs: what it hands on."""
        return total(row.accumulated for row in self.rows if row.index in self.block.outputs)


def by_block(report: Report) -> list[list[BlockResult]]:
    """For each block that has a verdict, its result on each runtime that ran."""
    names = block_of_operator(report)
    results: defaultdict[str, list[BlockResult]] = defaultdict(list)
    for run in report.completed_runs:
        rows: defaultdict[str | None, list[ProducedRow]] = defaultdict(list)
        for row in run.produced:
            rows[names.get(row.op_index)].append(row)
        for block in report.blocks:
            if block.name in rows:
                results[block.name].append(BlockResult(block, run, rows[block.name]))
    return list(results.values())


def worst_blocks(blocks: Sequence[list[BlockResult]], limit: int) -> list[list[BlockResult]]:
    """At most `limit` of them, still in their order."""
    ranked = sorted(range(len(blocks)), key=lambda n: -max(r.verdict.rank for r in blocks[n]))
    return [blocks[n] for n in sorted(ranked[:limit])]


def block_of_operator(report: Report) -> dict[int, str]:
    return {op_index: block.name for block in report.blocks for op_index in block.operators}


def block_of_operand(report: Report) -> dict[int, str]:
    """The block that produces an operand, or that owns it as a parameter."""
    names = block_of_operator(report)
    rows = (row for run in report.completed_runs for row in run.produced)
    made = {row.index: names[row.op_index] for row in rows if row.op_index in names}
    return {index: block.name for block in report.blocks for index in block.parameters} | made


def worst_verdict(rows: Sequence[ProducedRow]) -> Verdict:
    """A span's hidden operands count only where there is nothing else."""
    judged = [row for row in rows if row.judged_at is None] or rows
    return max((row.verdict for row in judged), key=lambda verdict: verdict.rank)


def total(differences: Iterable[Difference | None]) -> Difference | None:
    known = [difference for difference in differences if difference]
    if not known:
        return None
    return Difference(
        sum(difference.elements for difference in known),
        sum(difference.mismatches for difference in known),
        max(difference.max_steps for difference in known),
        sum(difference.non_finite for difference in known),
    )

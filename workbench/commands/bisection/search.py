"""Halves the stretch of operators that is wrong, until it is one.

The runtime always runs the model from its start, so a fault that needs its neighbours, such as a
fusion or an overlap in memory, stays in place. A stretch is judged on the values that the runtime
itself gave at its start, so earlier rounding never counts against it.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil, log2

from kernels_ref.step import Values
from workbench.commands.bisection.cuts import Cuts
from workbench.commands.bisection.devices import Device
from workbench.commands.bisection.result import Status, Stretch
from workbench.inputs.scenario import Progress
from workbench.inputs.workload import Workload
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.reports.report import ProducedRow, Verdict
from workbench.reports.wording import deviations, finding, rules
from workbench.runtimes.failures import ModelFailure
from workbench.runtimes.replay import Replay

_Ends = tuple[int, int]


class Search:
    def __init__(self, workload: Workload, name: str, device: Device, gate: Gate) -> None:
        self._cuts, self._name, self._device, self._gate = Cuts(workload), name, device, gate
        self.operators = len(self._cuts.ops)
        self._inputs = workload.samples.read(0, workload.samples.count)
        self._at: dict[int, Values] = {0: {}}
        """What the runtime gave, at each cut that it has run."""
        self._judged: dict[_Ends, Stretch] = {}
        self._refused: set[int] = set()
        self.runs = 0
        self.warnings: list[str] = []

    @property
    def usual_runs(self) -> int:
        return 1 + ceil(log2(max(1, self.operators)))

    def run(self, max_runs: int, progress: Progress | None) -> None:
        self._at[self.operators] = self._device(self._cuts.whole())
        self.runs = 1
        while self.runs < max_runs and (cut := next(self._next_cuts(), None)):
            if progress:
                progress(self.runs, 0)
            try:
                self._at[cut] = self._device(self._cuts.part(0, cut, self._inputs))
            except ModelFailure as failure:
                self._refused.add(cut)
                self.warnings.append(f"Cut after operator {self._cuts.ops[cut - 1]}: {failure}")
            self.runs += 1

    def stretches(self) -> dict[_Ends, Stretch]:
        for ends in (wanted := list(pairwise(sorted(self._at)))):
            if ends not in self._judged:
                self._judged[ends] = self._judge(*ends, self._at[ends[1]])
        return {ends: self._judged[ends] for ends in wanted}

    def is_wrong_alone(self, op_index: int) -> bool | None:
        start = self._cuts.ops.index(op_index)
        if not start:
            return True
        self.runs += 1
        try:
            results = self._device(self._cuts.part(start, start + 1, self._known(start)))
        except ModelFailure as failure:
            self.warnings.append(f"Operator {op_index} alone: {failure}")
            return None
        return self._judge(start, start + 1, results).status == "wrong"

    def _next_cuts(self) -> Iterator[int]:
        """In the first wrong stretch, and then in those before it that could hide a small fault."""
        stretches = self.stretches()
        wrong = [ends for ends, stretch in stretches.items() if stretch.status == "wrong"][:1]
        doubtful = [
            ends
            for ends, stretch in stretches.items()
            if stretch.status == "undecided" and (not wrong or ends < wrong[0])
        ]
        # On a runtime of unknown arithmetic every long stretch is in doubt, fault or not.
        is_known = any(s.status == "sound" and b - a > 2 for (a, b), s in stretches.items())
        for start, stop in wrong + (doubtful if is_known or not wrong else []):
            inside = (k for k in range(start + 1, stop) if k not in self._refused)
            nearest = sorted(inside, key=lambda cut: abs(2 * cut - start - stop))
            yield from (cut for cut in nearest if self._cuts.results(0, cut))

    def _known(self, cut: int) -> Values:
        return {**self._inputs, **self._at[cut]}

    def _judge(self, start: int, stop: int, results: Values) -> Stretch:
        first, last = self._cuts.ops[start], self._cuts.ops[stop - 1]
        if not self._cuts.results(start, stop):
            return Stretch(first, last, "sound", "no output depends on it within a sample")
        part = self._cuts.part(start, stop, self._known(start))
        shown = {own: results[index] for index, own in part.results.items()}
        report = compare(part.workload, [Replay(self._name, shown)], self._gate)
        if stop - start == self.operators:
            self.warnings += [*report.warnings, *deviations(report)]
        rows = [row for row in report.runs[0].produced if row.index in shown]
        worst = max(rows, key=lambda row: ("sound", "undecided", "wrong").index(_status(row)))
        if _status(worst) == "sound":
            how = rules(rows) if worst.rules else worst.reason
            return Stretch(first, last, "sound", f"{worst.verdict}: {how}")
        key = self._cuts.key(next(i for i, own in part.results.items() if own == worst.index))
        return Stretch(first, last, _status(worst), finding(worst), key, worst.cause)


def _status(row: ProducedRow) -> Status:
    if row.verdict is Verdict.UNCHECKED:
        return "undecided"
    return "sound" if row.passed else "wrong"

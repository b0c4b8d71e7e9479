"""Finds the mistake that reproduces some tensors of a dump, where the sound app does not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.results import differs
from kernels_ref.step import Values
from workbench.inputs.workload import Workload
from workbench.judging.app_faults import guesses
from workbench.judging.app_faults.evidence import Evidence, gaps_between
from workbench.judging.app_faults.guesses import Guess
from workbench.judging.app_faults.mistake import Mistake, faults
from workbench.reports.report import AppFault, ProducedRow, Report, Verdict
from workbench.runtimes.base import Runtime
from workbench.runtimes.replay import Replay
from workbench.support.text import printable

Compare = Callable[[Workload, Sequence[Runtime]], Report]

_FINALISTS = 4
_MARGIN = 4
"""A mistake that is not exact must come this many times closer than the sound app."""
_TELLING = 3
"""Outputs with fewer distinct features than this are given by many faults, of a runtime too."""
_CONVINCING_BITS = 64
"""What a fit must account for, where rounding blurs the difference or the fit itself."""


@dataclass(frozen=True, eq=False)
class _Tried:
    guess: Guess
    computed: Values
    gaps: Array
    """Each sample's mean distance from the dump, as a share of the dump's range."""

    @property
    def gap(self) -> float:
        return float(self.gaps.mean())


class Search:
    def __init__(self, evidence: Evidence, held: Sequence[int], compare: Compare) -> None:
        self._evidence, self._compare = evidence, compare
        self._shown = evidence.dumped(held)
        self._features = sum(map(_features, self._shown.values()))

    def findings(self) -> Iterator[AppFault | str]:
        sound = self._try(Guess(None, lambda: self._evidence.fed))
        if not sound or not sound.gap:
            return
        tried = [*self._of_inputs(guesses.of_inputs(self._evidence), sound), *self._others(sound)]
        fitting, exact = self._fitting(tried, sound)
        if not exact:  # One mistake of two may come close by itself.
            pairs = self._of_inputs(guesses.of_pairs(self._evidence), sound)
            closest = min(one.gap for one in (sound, *tried))
            both, is_exact = self._fitting((p for p in pairs if _MARGIN * p.gap <= closest), sound)
            fitting, exact = (both, is_exact) if both else (fitting, exact)
        if not fitting:
            return
        rows = self._rows(sound.guess)
        if all(row.rules for row in rows):
            return
        is_beyond = any(row.verdict is Verdict.UNEXPLAINED for row in rows)
        is_large = exact and _bits(sound.computed, self._shown) >= _CONVINCING_BITS
        if any(tried.guess.mistake is None for tried in fitting):
            yield (
                "The dump is reproduced if the app rounds the floats of --input in another way. "
                "Add the inputs to it, so that the runtime can be judged on those."
            )
        elif is_beyond or is_large:
            yield from self._findings(fitting, exact)

    def _fitting(self, candidates: Iterable[_Tried], sound: _Tried) -> tuple[list[_Tried], bool]:
        """Those that are exact or, failing that, within rounding; and which it is."""
        promising = (tried for tried in candidates if 2 * tried.gap <= sound.gap)
        ranked = sorted(promising, key=lambda tried: tried.gap)[:_FINALISTS]
        if exact := [tried for tried in ranked if not tried.gap]:
            return exact, True
        near = [tried for tried in ranked if tried.gap <= 2 * ranked[0].gap]
        judged = [(tried, self._rows(tried.guess)) for tried in near]
        if exact := [tried for tried, rows in judged if all(row.rules for row in rows)]:
            return exact, True
        within = [
            t for t, rows in judged if all(r.verdict is not Verdict.UNEXPLAINED for r in rows)
        ]
        if not within:
            return [], False
        # The fewer features the outputs have, the closer a guess can come by chance.
        closer = min(sound.gap, self._variety(within[0])) / within[0].gap
        is_clear = closer >= _MARGIN and self._features * np.log2(closer) >= _CONVINCING_BITS
        return within if is_clear else [], False

    def _findings(self, fitting: list[_Tried], exact: bool) -> Sequence[AppFault | str]:
        by_kind: dict[tuple[str, ...], list[Mistake]] = {}
        for mistakes in (tried.guess.mistakes for tried in fitting):
            by_kind.setdefault(tuple(mistake.kind for mistake in mistakes), mistakes)
        accounts = ", or ".join(" and ".join(m.account for m in each) for each in by_kind.values())
        if self._features < _TELLING:
            return [
                f"The dump would look like this if the app {accounts}, but its outputs vary too "
                "little to rule out the runtime. Add the inputs to it, or more samples."
            ]
        evidence, guess = self._evidence, fitting[0].guess
        outputs = evidence.dumped(evidence.graph.outputs) or evidence.computed(
            evidence.given(guess.inputs(), guess.sequence), evidence.graph.outputs
        )
        if len(by_kind) > 1:
            said = f"The dump is reproduced if the app {accounts}. {evidence.cost(outputs)}"
            way_out = "Add the inputs to the dump to tell which it is."
            return [AppFault("input", f"{printable(said)} {way_out}")]
        floats = any(values.dtype.kind == "f" for values in self._shown.values())
        how = "to the bit" if exact and not floats else "within rounding"
        subject = "With the other mistake, this" if guess.second else "This"
        said = f"{subject} reproduces the dump {how}."
        return faults(guess.mistakes, said, cost=evidence.cost(outputs))

    def _of_inputs(self, candidates: Iterable[Guess], sound: _Tried) -> Iterator[_Tried]:
        """Those that come closer than the sound app on its worst sample, each input once."""
        evidence, seen = self._evidence, {_digest(sound.guess.inputs())}
        worst = int(sound.gaps.argmax())
        # One sample rules out most mistakes, unless its result depends on those before.
        probe = slice(0 if evidence.workload.job.sequence else worst, worst + 1)
        for guess in candidates:
            inputs = guess.inputs()
            if (digest := _digest(inputs)) not in seen:
                seen.add(digest)
                first = self._try(guess, inputs, probe)
                if first and first.gaps[-1] <= 0.75 * sound.gaps[worst]:
                    yield from filter(None, [self._try(guess, inputs)])

    def _others(self, sound: _Tried) -> Iterator[_Tried]:
        evidence = self._evidence
        tried = list(map(self._try, guesses.of_state(evidence)))
        if evidence.dump.columns.keys() <= {*evidence.graph.inputs, *evidence.graph.outputs}:
            known = evidence.fed, sound.computed
            tried += (self._try(g, known=known) for g in guesses.of_outputs(evidence, self._shown))
        return filter(None, tried)

    def _try(
        self,
        guess: Guess,
        inputs: Values | None = None,
        samples: slice = slice(None),
        known: tuple[Values, Values] | None = None,
    ) -> _Tried | None:
        """`known` are inputs with what they give, which spares running the model again."""
        evidence, inputs = self._evidence, inputs or guess.inputs()
        shown = {index: values[samples] for index, values in guess.undo(self._shown).items()}
        if known and inputs is known[0]:
            computed: Values | None = known[1]
        else:
            part = {index: values[samples] for index, values in inputs.items()}
            computed = evidence.computed(evidence.given(part, guess.sequence), shown)
        if not computed or any(computed[i].shape != shown[i].shape for i in shown):
            return None
        return _Tried(guess, computed, self._gaps(computed, shown))

    def _gaps(self, computed: Values, shown: Values) -> Array:
        shares = []
        for index, values in shown.items():
            gaps = np.minimum(
                gaps_between(computed[index], values) / _span(self._shown[index]), 1e6
            )
            shares.append(gaps.reshape(len(values), -1).sum(axis=1) / max(1, values[0].size))
        return np.asarray(np.mean(shares, axis=0))

    def _variety(self, tried: _Tried) -> float:
        """How far a guess is from the other samples' results. A true one follows each sample."""
        if len(tried.gaps) == 1:
            return np.inf
        others = {i: np.roll(x, 1, axis=0) for i, x in tried.guess.undo(self._shown).items()}
        return float(self._gaps(tried.computed, others).mean())

    def _rows(self, guess: Guess) -> list[ProducedRow]:
        """The verdicts on the dump's tensors, had the app done as guessed."""
        workload = self._evidence.given(guess.inputs(), guess.sequence)
        (run,) = self._compare(workload, [Replay("the dump", guess.undo(self._shown))]).runs
        return [row for row in run.produced if row.index in self._shown]


def _span(values: Array) -> float:
    finite = values[np.isfinite(values)] if values.dtype.kind in "iuf" else np.zeros(0)
    return (float(finite.max()) - float(finite.min()) if finite.size else 0) or 1


def _digest(inputs: Values) -> bytes:
    return blake2b(b"".join(values.tobytes() for values in inputs.values())).digest()


def _features(values: Array) -> int:
    """The changes from sample to sample, and the distinct values that are not at either end."""
    rows = values.reshape(len(values), -1)
    changes = int(differs(rows[1:], rows[:-1]).any(axis=1).sum())
    if len(rows) > 1 and not changes:  # Any kernel that ignores its input gives that.
        return 0
    return changes + (max(0, np.unique(rows).size - 2) if rows.dtype.kind in "iuf" else 0)


def _bits(computed: Values, shown: Values) -> float:
    integers = (index for index in shown if shown[index].dtype.kind in "iu")
    return sum(float(np.log2(1 + gaps_between(computed[i], shown[i])).sum()) for i in integers)

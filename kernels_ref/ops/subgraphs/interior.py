"""An operator's outputs under each way to give rules to the operators inside it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from math import prod

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.arithmetic import has_leftover
from kernels_ref.bounds.roundoff import UNIT
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.operand import Call
from kernels_ref.ops.subgraphs.walk import Choice, Fork, Known, Shake, Walk
from kernels_ref.results import Bounded, Estimate, Result, finite_sizes
from kernels_ref.rounding import BASELINE

MAX_COMBINATIONS = 256
"""With more ways to give each kind of operator a rule, only one rule for them all is tried."""

_RANDOM_SHAKES = 4
_MARGIN = 4
"""Times the furthest that any shaking moved an element."""
_WIDEST_SHARE = 0.01
"""Of an output's peak. Inside a wider bound a wrong weight would pass."""
_TOO_WIDE = f"rounding inside it can move it by more than {_WIDEST_SHARE:.0%} of its peak"
_NEGLIGIBLE = 1e-5
"""A bound that is never too wide, even where the terms cancel and leave no peak."""

Program = Callable[[Walk], Sequence[Known]]
_Offered = Mapping[str, Mapping[str, None]]
"""The rules of each operator code, in order of first appearance."""


@dataclass(eq=False)
class Interior:
    """`survey` visits what `program` may visit for another sample, such as the other branch."""

    call: Call
    program: Program
    survey: Program | None = None
    _baseline: Walk = field(default_factory=Walk, init=False)
    _outputs: dict[str, Sequence[Known]] = field(default_factory=dict, init=False)

    def results(self, *, floats_vary: bool) -> list[Result]:
        """With `floats_vary`, a float output can be a copy in one sample and a sum in another."""
        return [
            _FloatOutput(output, self._estimates(at), interior=self, at=at)
            if known.is_rounded or (floats_vary and output.dtype.is_float)
            else _ExactOutput(self, at)
            for at, (known, output) in enumerate(
                zip(self.outputs(BASELINE), self.call.outputs, strict=True)
            )
        ]

    def outputs(self, name: str) -> Sequence[Known]:
        if name == BASELINE and name not in self._outputs:
            self._outputs[name] = self.program(self._baseline)
        elif name not in self._outputs:
            walked = self.program(Walk(self.choices[name], self._baseline.forks))
            self._outputs[name] = [replace(known, result=None) for known in walked]
        return self._outputs[name]

    @property
    def choices(self) -> Mapping[str, Choice]:
        """By name: the one rule of all operators, or the rule of each kind, joined by "/"."""
        return self.call.prepared("choices", lambda: _choices(self._forks, self._offered))

    @property
    def _forks(self) -> Sequence[Fork]:
        """Found once, since every sample must have the same rules."""

        def surveyed() -> Sequence[Fork]:
            walk = self._baseline
            if self.survey:
                self.survey(walk := Walk())
            return list({fork.step: fork for fork in walk.forks}.values())

        return self.call.prepared("forks", surveyed)

    @property
    def _offered(self) -> _Offered:
        offered: dict[str, dict[str, None]] = {}
        for fork in (fork for fork in self._forks if fork.rounds_to_steps):
            offered.setdefault(fork.step.op.code, {}).update(dict.fromkeys(fork.result.rules))
        return offered

    @cached_property
    def untried(self) -> str | None:
        if self._baseline.stair:
            return f"the {self._baseline.stair} inside it can turn a rounding error into a step"
        forks = {fork.step: fork for fork in self._baseline.forks if fork.rounds_to_steps}.values()
        if (count := prod(map(len, self._offered.values()))) > MAX_COMBINATIONS:
            return f"the operators inside it have {count:,} combinations of rules, too many to try"
        kinds = Counter(fork.step.op.code for fork in forks)
        for fork in forks:
            code = fork.step.op.code
            if code not in self._offered:
                return f"the first sample did not reach the {code} inside it"
            if kinds[code] > 1:
                return f"a rule of its own for each {code} inside it was not tried"
            if _can_split(fork):
                return f"a vector loop and its leftover were not tried for the {code} inside it"
        return next(filter(None, (fork.result.untried for fork in forks)), None)

    @cached_property
    def bounds(self) -> list[Array | None]:
        """For each output, how far rounding moves it; None where that would prove nothing.

        A worst case, carried from operator to operator, soon outgrows the result. So the subgraphs
        are run again with each float result moved by its own bound: once all outward, as a
        biased approximation would have it, and then at random.
        """
        rng, plain = np.random.default_rng(0), self.outputs(BASELINE)
        shakes: list[Shake] = [np.sign, *[lambda x: rng.uniform(-1, 1, x.shape)] * _RANDOM_SHAKES]
        if not any(known.is_rounded for known in plain):
            return [np.zeros(())] * len(plain)
        try:
            with np.errstate(all="ignore"):
                shaken = [self.program(Walk(shake=shake)) for shake in shakes]
                return [_bound(*versions) for versions in zip(plain, *shaken, strict=True)]
        except (Unsupported, InvalidOperator):  # The shaking led it down another path.
            return [None] * len(plain)

    def _estimates(self, at: int) -> dict[str, Callable[[], Estimate]]:
        def estimate(name: str) -> Estimate:
            bound, values = self.bounds[at], self.outputs(name)[at].values
            least = _last_bits(values)
            return Estimate(values.astype(np.float64), least if bound is None else bound + least)

        return {name: partial(estimate, name) for name in self.choices}


@dataclass(eq=False, kw_only=True)
class _FloatOutput(Bounded):
    """Its bound takes several more runs, so it is worked out only when it is needed."""

    interior: Interior
    at: int

    def __post_init__(self) -> None:
        self.untried = self.interior.untried

    def under(self, rule: str) -> Array:
        return self.interior.outputs(rule)[self.at].values

    def ideal(self) -> Array:
        return self.baseline.astype(np.float64)

    def mismatches(self, rule: str, observed: Array) -> Array:
        values = self.under(rule)
        if np.all(np.abs(observed - values) <= _last_bits(values)):
            return np.empty(0, np.intp)
        if self.interior.bounds[self.at] is None:
            self.untried = self.untried or _TOO_WIDE
        return super().mismatches(rule, observed)


@dataclass(eq=False)
class _ExactOutput(Result):
    """An output that no float rounding went into. Its ideal value is its last operator's."""

    interior: Interior
    at: int

    def __post_init__(self) -> None:
        self.untried = self.interior.untried

    @property
    def rules(self) -> Sequence[str]:
        return tuple(self.interior.choices)

    def under(self, rule: str) -> Array:
        return self.interior.outputs(rule)[self.at].values

    @property
    def _last(self) -> Result | None:
        return self.interior.outputs(BASELINE)[self.at].result

    @property
    def limits(self) -> tuple[float, float]:
        return self._last.limits if self._last else super().limits

    def ideal(self) -> Array:
        return self._last.ideal() if self._last else super().ideal()


def _choices(forks: Sequence[Fork], offered: _Offered) -> Mapping[str, Choice]:
    every = [BASELINE, *(rule for fork in forks for rule in fork.result.rules)]
    choices = {rule: {fork.step.op.code: rule for fork in forks} for rule in every}
    if prod(map(len, offered.values())) <= MAX_COMBINATIONS:
        for mixed in product(*offered.values()):
            if len(set(mixed)) > 1:
                choices["/".join(mixed)] = dict(zip(offered, mixed, strict=True))
    return choices


def _can_split(fork: Fork) -> bool:
    return not isinstance(fork.result, Bounded) and has_leftover(fork.result.baseline.shape)


def _bound(plain: Known, *shaken: Known) -> Array | None:
    values = plain.values
    if not plain.is_rounded or not values.size:
        return np.zeros(())
    if any(other.values.shape != values.shape for other in shaken):
        return None
    moves = [
        np.abs(other.values - values.astype(np.result_type(values, float))) for other in shaken
    ]
    furthest = np.where(np.isfinite(values), np.fmax.reduce(moves, initial=0), 0)
    # By chance, a few of many elements hardly move in any of the runs.
    bound = _MARGIN * np.maximum(furthest, _shared(furthest.mean(), values))
    is_narrow = bound.max() <= _WIDEST_SHARE * _peak(values) + _NEGLIGIBLE
    return np.asarray(bound) if is_narrow else None


def _last_bits(values: Array) -> Array:
    """What every bound allows: most runtimes are this close, and no shaking is needed for them."""
    return _shared(32 * UNIT * _peak(values), values)


def _shared(allowance: float, values: Array) -> Array:
    """An allowance that the large elements set, cut down for the small ones beside a mask."""
    sizes = finite_sizes(values)
    distinct = np.unique(sizes[sizes > 0])
    modest = np.quantile(distinct, 0.25) if distinct.size else np.inf
    return np.asarray(np.minimum(allowance, _WIDEST_SHARE / _MARGIN * np.maximum(sizes, modest)))


def _peak(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))

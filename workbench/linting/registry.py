"""The table of rules. A module under `rules/` adds to it with `@rule`."""

import importlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from workbench.linting.report import Figure, Severity
from workbench.linting.sites import Node, Site, Value

FAMILIES = (
    *("scales", "weights", "operators", "accumulators", "multipliers", "graph", "versions"),
    *("layer_faults", "elementwise_faults", "other_faults"),
)
"""The modules under `rules/`, in the order in which reports and the manual list them."""

_Site = TypeVar("_Site", bound=Site)


class Hit:
    """What a check yields. The message continues a sentence that starts with the operand."""

    def __init__(
        self,
        message: str,
        on: Value | None = None,
        severity: Severity | None = None,
        **figures: Any,
    ) -> None:
        self.message = message
        self.on = on
        """By default the tensor that was checked, or the operator's output."""
        self.severity = severity
        self.figures = {name: _figure(value) for name, value in figures.items()}


Check = Callable[[_Site], Iterable[Hit]]


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    summary: str
    remedy: str
    site: type[Site]
    codes: Collection[str]
    check: Check[Any]
    is_fault: bool | Callable[[Any], bool]
    rank_by: str | None

    @property
    def family(self) -> str:
        return self.check.__module__.rpartition(".")[2]

    def applies_to(self, site: Site) -> bool:
        if not isinstance(site, self.site):
            return False
        return not self.codes or (isinstance(site, Node) and site.code in self.codes)

    def is_fault_at(self, site: Site) -> bool:
        return self.is_fault(site) if callable(self.is_fault) else self.is_fault


_rules: list[Rule] = []


def rule(
    name: str,
    severity: Severity,
    site: type[_Site],
    codes: Collection[str] = (),
    *,
    remedy: str,
    is_fault: bool | Callable[[_Site], bool] = False,
    rank_by: str | None = None,
) -> Callable[[Check[_Site]], Check[_Site]]:
    """Register a check of each tensor (Value), operator (Node) or Layer, or of some `codes`.

    The check's docstring is its row in the manual. It raises Unsupported when it cannot decide.
    `is_fault` says that LiteRT computes garbage or aborts, on some path and for some input;
    as a function, it says at which of the rule's sites.
    `rank_by` names the figure by which a summary picks the worst of several findings.
    """

    def register(check: Check[_Site]) -> Check[_Site]:
        summary = " ".join((check.__doc__ or "").split())
        _rules.append(Rule(name, severity, summary, remedy, site, codes, check, is_fault, rank_by))
        return check

    return register


@cache
def rules() -> Mapping[str, Rule]:
    for family in FAMILIES:
        importlib.import_module(f"workbench.linting.rules.{family}")
    return {r.name: r for r in sorted(_rules, key=lambda r: FAMILIES.index(r.family))}


def _figure(value: Any) -> Figure:
    plain: Figure = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return str(plain) if isinstance(plain, float) and not math.isfinite(plain) else plain

"""The table of rules. A module under `rules/`, or a plugin's, adds to it with `@rule`."""

import importlib
import math
import pkgutil
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from workbench.linting import rules as our_rules
from workbench.linting.report import DEVICE_RULES, Figure, Severity
from workbench.linting.sites import Node, Site, Value

_FIRST = (
    *("structure", "misfits", "scales", "weights", "operators", "accumulators", "multipliers"),
    *("graph", "versions", "layer_faults", "elementwise_faults", "other_faults", "long_sums"),
)
"""The order in which reports and the manual list these modules' rules. Any others follow."""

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
        self.figures = {name: figure(value) for name, value in figures.items()}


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
        return self.check.__module__.removeprefix(f"{our_rules.__name__}.")

    @property
    def is_ours(self) -> bool:
        return self.family != self.check.__module__

    def applies_to(self, site: Site) -> bool:
        if not isinstance(site, self.site):
            return False
        return not self.codes or (
            isinstance(site, Node) and (site.code in self.codes or site.op.label in self.codes)
        )

    def is_fault_at(self, site: Site) -> bool:
        return self.is_fault(site) if callable(self.is_fault) else self.is_fault


_rules: dict[str, Rule] = {}


def rule(
    name: str,
    severity: Severity | str,
    site: type[_Site],
    codes: Collection[str] = (),
    *,
    remedy: str,
    is_fault: bool | Callable[[_Site], bool] = False,
    rank_by: str | None = None,
) -> Callable[[Check[_Site]], Check[_Site]]:
    """Register a check of each tensor (Value), each operator (Node, Layer) or the File.

    `codes` narrows it to some operators: builtin names, or "CUSTOM:Name".
    The check's docstring is its row in the manual. It raises Unsupported when it cannot decide.
    `is_fault` says that LiteRT computes garbage or aborts, on some path and for some input;
    as a function, it says at which of the rule's sites.
    `rank_by` names the figure by which a summary picks the worst of several findings.
    """
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise ValueError(f'a lint rule is named in lower case with hyphens, not "{name}"')
    weight, kinds = Severity(severity), (codes,) if isinstance(codes, str) else codes

    def register(check: Check[_Site]) -> Check[_Site]:
        if not check.__module__.startswith(our_rules.__name__):
            _load_our_own()  # So that a clash of names is the newcomer's error.
        # A module that is loaded again replaces its own rules, and nobody else's.
        taken = name in _rules and _origin(_rules[name].check) != _origin(check)
        if taken or name in DEVICE_RULES:
            raise ValueError(f'there is a lint rule "{name}" already')
        summary = " ".join((check.__doc__ or "").split())
        _rules[name] = Rule(name, weight, summary, remedy, site, kinds, check, is_fault, rank_by)
        _in_order.cache_clear()
        return check

    return register


def rules() -> Mapping[str, Rule]:
    _load_our_own()
    return _in_order()


@cache
def _load_our_own() -> None:
    for module in pkgutil.iter_modules(our_rules.__path__, f"{our_rules.__name__}."):
        importlib.import_module(module.name)


@cache
def _in_order() -> Mapping[str, Rule]:
    def place(rule: Rule) -> tuple[bool, int]:
        return not rule.is_ours, (*_FIRST, rule.family).index(rule.family)

    return {rule.name: rule for rule in sorted(_rules.values(), key=place)}


def _origin(check: Check[Any]) -> tuple[str, str]:
    return check.__module__, check.__qualname__


def figure(value: Any) -> Figure:
    plain: Figure = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return str(plain) if isinstance(plain, float) and not math.isfinite(plain) else plain

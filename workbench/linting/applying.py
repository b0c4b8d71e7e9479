"""Applies rules to the places in a model."""

from collections.abc import Iterable, Iterator

import numpy as np

from flatbuf.errors import InputError
from flatbuf.model import Model
from kernels_ref.errors import InvalidOperator, Unsupported
from workbench.linting.layers import specialized
from workbench.linting.registry import Hit, Rule, rules
from workbench.linting.report import Finding, Unchecked
from workbench.linting.sites import MISFITS, File, Node, Site, nodes, values


def fault_findings(node: Node) -> list[Finding]:
    faults = (r for r in rules().values() if r.is_fault and r.applies_to(node))
    return [
        result
        for rule in faults
        for result in _check(rule, node)
        if isinstance(result, Finding) and rule.is_fault_at(node)
    ]


def sites(model: Model) -> list[Site]:
    return [File(model), *values(model), *map(specialized, nodes(model))]


def apply_rules(chosen: Iterable[Rule], sites: Iterable[Site]) -> Iterator[Finding | Unchecked]:
    every = list(sites)
    for rule in chosen:
        for site in filter(rule.applies_to, every):
            yield from _check(rule, site)


def _check(rule: Rule, site: Site) -> Iterator[Finding | Unchecked]:
    try:
        with np.errstate(all="ignore"):
            found = [_finding(rule, site, hit) for hit in rule.check(site)]
    except (Unsupported, InvalidOperator) as error:
        yield Unchecked(**site.where(), rule=rule.name, reason=str(error))
    except Exception as error:
        said = f"{type(error).__name__}: {error}"
        if not rule.is_ours and not isinstance(error, InputError):
            culprit = f'The lint rule "{rule.name}" of the plugin {rule.family}'
            raise InputError(f"{culprit} failed: {said}") from error
        if not isinstance(error, MISFITS):
            raise
        reason = f"its operands do not fit together ({said})"
        yield Unchecked(**site.where(), rule=rule.name, reason=reason)
    else:
        yield from found


def _finding(rule: Rule, site: Site, hit: Hit) -> Finding:
    return Finding(
        **site.where() | (hit.on.where() if hit.on else {}),
        rule=rule.name,
        severity=hit.severity or rule.severity,
        message=hit.message,
        remedy=rule.remedy,
        figures=hit.figures,
    )

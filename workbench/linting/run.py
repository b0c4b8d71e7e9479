"""Applies the rules to a model."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from flatbuf.dtype import Array
from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Model
from kernels_ref.errors import InvalidOperator, Unsupported
from workbench.inputs.targets import TargetLike, load_target
from workbench.linting.layers import specialized
from workbench.linting.nnapi import eligibility
from workbench.linting.nnapi.levels import parse_level
from workbench.linting.registry import Hit, Rule, rules
from workbench.linting.report import Finding, LintReport, Severity, Unchecked
from workbench.linting.sites import MISFITS, File, Node, Site, nodes, values
from workbench.reports.report import ModelInfo


def lint(
    target: TargetLike, *, nnapi: int | None = None, disable: Iterable[str] = ()
) -> LintReport:
    """Find the faults that are visible without running the model.

    `nnapi` is an Android API level (27 and up) or an NNAPI feature level (1 to 8) to check the
    operators against. `disable` names the rules to leave out.
    """
    disabled = _known([disable] if isinstance(disable, str) else disable)
    level = None if nnapi is None else parse_level(nnapi)
    loaded = load_target(target, check_scale_counts=False)
    model = loaded.model
    chosen = [rule for rule in rules().values() if rule.name not in disabled]
    results = list(apply_rules(chosen, sites(model)))
    findings = [result for result in results if isinstance(result, Finding)]
    android = eligibility.assess(model, level) if level else None
    if android and eligibility.RULE not in disabled:
        findings += eligibility.findings(android)
    return LintReport(
        passed=all(finding.severity is not Severity.ERROR for finding in findings),
        model=ModelInfo(loaded.name, loaded.sha256),
        disabled=disabled,
        findings=sorted(findings, key=lambda finding: list(Severity).index(finding.severity)),
        unchecked=[result for result in results if isinstance(result, Unchecked)],
        nnapi=android,
    )


def known_faults(
    model: Model, op_index: int | None = None, seen: Mapping[int, Array] | None = None
) -> list[str]:
    """The rules that predict garbage or an abort from LiteRT, on some path, in the first subgraph.

    `op_index` narrows the question to one operator. `seen` narrows it from every input to the
    given values, by tensor index, for the elementwise operators that read them.
    """
    indices = range(len(model.graphs[0].ops)) if op_index is None else [op_index]
    chosen = [specialized(Node(model, 0, index, seen or {})) for index in indices]
    found = {finding.rule for node in chosen for finding in fault_findings(node)}
    return [name for name in rules() if name in found]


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


def _known(names: Iterable[str]) -> list[str]:
    known, unique = [*rules(), eligibility.RULE], sorted(set(names))
    for name in unique:
        if name not in known:
            hint = did_you_mean(name, known) or f"The rules are {', '.join(known)}."
            raise InputError(f'There is no lint rule "{name}". {hint}')
    return unique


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
        if not rule.is_ours:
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

"""What `lint` finds in a quantized model, in sentences."""

from collections.abc import Iterable, Sequence

from workbench.linting.registry import rules
from workbench.linting.report import Finding, Severity

_SHOWN = 3
_PAST_CALIBRATION = "quantize-overflow"
"""This fault takes values thousands of times beyond the range that was just calibrated."""


def errors(findings: Iterable[Finding]) -> list[str]:
    failing = [finding for finding in findings if finding.severity is Severity.ERROR]
    return _said("fails the lint rule", failing)


def cautions(findings: Iterable[Finding]) -> list[str]:
    """The lesser faults of LiteRT, which `diff` would otherwise be the first to show."""
    faults = [
        finding
        for finding in findings
        if finding.severity is not Severity.ERROR and finding.rule != _PAST_CALIBRATION
        if rules()[finding.rule].is_fault is True
    ]
    return _said("meets LiteRT's fault", faults)


def first_few(sentences: Sequence[str]) -> list[str]:
    more = len(sentences) - _SHOWN
    return [*sentences[:_SHOWN], *[f"And {more:,} more of that kind."] * (more > 0)]


def _said(verb: str, findings: Sequence[Finding]) -> list[str]:
    return first_few(
        [f'The result {verb} {f.rule}: "{f.operand}" {f.message}. {f.remedy}' for f in findings]
    )

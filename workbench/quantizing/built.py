"""A quantized model, and what `lint` finds in it, in sentences."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from workbench.inputs.targets import Target
from workbench.linting.devices import Device, obstacles
from workbench.linting.registry import rules
from workbench.linting.report import Finding, Severity
from workbench.linting.run import lint
from workbench.quantizing.plan import Plan
from workbench.quantizing.tally import Treatment

_SHOWN = 3
_PAST_CALIBRATION = "quantize-overflow"
"""This fault takes values thousands of times beyond the range that was just calibrated."""


@dataclass(frozen=True)
class Built:
    plan: Plan
    target: Target
    operators: list[Treatment]
    devices: Sequence[Device] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    failures: Sequence[str] = ()
    """What LiteRT said of it, and the operators that could not be pinned."""

    def failing(self, *failures: str) -> "Built":
        return replace(self, failures=[*dict.fromkeys([*self.failures, *failures])])

    @cached_property
    def obstacles(self) -> list[Finding]:
        """On its devices. The warnings among them do not stop it."""
        return [found for device in self.devices for found in obstacles(self.target.model, device)]

    @property
    def is_refused(self) -> bool:
        return any(map(_is_error, self.obstacles))

    @property
    def problems(self) -> list[str]:
        """Why it should not be used."""
        return [
            *_said(filter(_is_error, self.obstacles)),
            *_said(filter(_is_error, self._findings), "The result fails the lint rule {}: "),
            *_first_few(self.failures),
        ]

    @property
    def cautions(self) -> list[str]:
        """With the lesser faults of LiteRT, which `diff` would otherwise be the first to show."""
        faults = [
            found
            for found in self._findings
            if not _is_error(found) and found.rule != _PAST_CALIBRATION
            if rules()[found.rule].is_fault is True
        ]
        return [
            *self.warnings,
            *_said(found for found in self.obstacles if not _is_error(found)),
            *_said(faults, "The result meets the lint rule {}: "),
        ]

    @cached_property
    def _findings(self) -> list[Finding]:
        # Its own failures already name the operators that stayed unproved.
        return lint(self.target, disable=["pinned"] if self.failures else []).findings


def _is_error(finding: Finding) -> bool:
    return finding.severity is Severity.ERROR


def _said(findings: Iterable[Finding], opening: str = "") -> list[str]:
    """One sentence for all the operators that have the same fault."""
    alike: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
    for found in findings:
        alike[found.rule, found.message].append(found)
    return _first_few([opening.format(rule) + _sentence(*its) for (rule, _), its in alike.items()])


def _sentence(first: Finding, *others: Finding) -> str:
    subject = (
        [first.op, first.operand and f'"{first.operand}"'] if first.op or first.operand else []
    )
    more = f"(like {len(others):,} more)" if others else ""
    # Some remedies are for a model from elsewhere, and would send the user back here.
    remedy = "" if "`workbench quantize --for" in first.remedy else first.remedy
    return " ".join(filter(None, [*(subject or ["The model"]), more, f"{first.message}.", remedy]))


def _first_few(sentences: Sequence[str]) -> list[str]:
    more = len(sentences) - _SHOWN
    return [*sentences[:_SHOWN], *[f"And {more:,} more."] * (more > 0)]

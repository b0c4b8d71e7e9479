"""Which targets a suite has, and the settings of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flatbuf.errors import did_you_mean
from workbench.commands.suite.config import Config, Settings
from workbench.commands.suite.demands import Demands
from workbench.commands.suite.patterns import Finder, Match
from workbench.inputs.scenario import Scenario
from workbench.judging.gate import Gate
from workbench.reports.report import Unloaded


@dataclass(frozen=True)
class Entry:
    name: str
    """No other target of the suite has it."""
    target: str
    runtimes: tuple[str, ...]
    scenario: Scenario
    gate: Gate
    demands: Demands = field(default_factory=Demands)
    has_default_runtimes: bool = False


@dataclass(frozen=True)
class Plan:
    entries: list[Entry]
    unmatched: list[Unloaded]
    warnings: list[str]


class Rules:
    """The command line beats the overrides, a later override an earlier, and those the rest."""

    def __init__(self, config: Config, given: Settings) -> None:
        self._config, self._given = config, given
        self._overrides: list[tuple[set[Path], Settings]] = []
        self.warnings: list[str] = []
        finder = Finder(config.path.parent)
        for number, override in enumerate(config.overrides):
            found = {pattern: finder.find(pattern) for pattern in override.targets}
            files = {match.file for matches in found.values() for match in matches}
            self._overrides.append((files, override))
            self.warnings += [
                f'{config.path}: in overrides[{number}], nothing matches "{pattern}".'
                for pattern, matches in found.items()
                if not matches
            ]

    def settings(self, file: Path | None) -> Settings:
        """For a target's resolved file."""
        settings = self._config.settings
        for files, override in self._overrides:
            if file in files:
                settings = override.over(settings)
        return self._given.over(settings)


def plan_suite(patterns: Sequence[str], config: Config, given: Settings) -> Plan:
    """Without patterns, the configuration's targets; without those, every recipe with a name."""
    finder = Finder() if patterns else Finder(config.path.parent)
    matches: dict[Path, Match] = {}
    unmatched = []
    for pattern in dict.fromkeys(patterns or config.targets or finder.recipes):
        if not (found := finder.find(pattern)):
            hint = did_you_mean(pattern, finder.recipes) or "`workbench list` shows the recipes."
            unmatched.append(Unloaded(pattern, f'No recipe or model matches "{pattern}". {hint}'))
        for match in found:
            matches.setdefault(match.file, match)
    rules, names = Rules(config, given), Counter(match.name for match in matches.values())

    def entry(match: Match) -> Entry:
        name = match.name if names[match.name] == 1 else match.spelling
        settings = rules.settings(match.file)
        return Entry(
            name,
            match.spelling,
            settings.runtime_names,
            settings.scenario,
            settings.gate,
            settings.demands,
            has_default_runtimes=not settings.runtimes,
        )

    return Plan(list(map(entry, matches.values())), unmatched, rules.warnings)

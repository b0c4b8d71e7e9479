"""The pytest plugin at work: recipes as tests, and the assertion that they share with users."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import pytest
from filelock import FileLock

from workbench.commands.suite.config import Settings, find_config
from workbench.commands.suite.demands import Demands
from workbench.commands.suite.plan import Rules
from workbench.inputs.library import MODEL_SUFFIXES, target_name
from workbench.inputs.scenario import DEFAULT_TIMEOUT, Scenario
from workbench.inputs.targets import TargetLike, locate
from workbench.inputs.workload import prepare
from workbench.judging.gate import Gate
from workbench.parallel.runtime_cache import RuntimeCache
from workbench.reports import terminal
from workbench.reports.report import Report
from workbench.runtimes.environments.cache import cache_folder
from workbench.support.errors import InputError, RuntimeFailure
from workbench.support.plugin_loading import load_installed
from workbench.support.text import printable


class Check(Protocol):
    def __call__(
        self,
        target: TargetLike,
        scenario: Scenario | None = None,
        gate: Gate | None = None,
        **demands: Any,
    ) -> Report: ...


class Plugin:
    """Settings come from the suite's configuration in pytest's root folder."""

    def __init__(self, config: pytest.Config, *, collects: bool) -> None:
        self._collects = collects
        self._cache = RuntimeCache(DEFAULT_TIMEOUT)
        config.add_cleanup(self._cache.close)
        given = Settings(runtimes=config.option.workbench_runtime)
        try:
            load_installed()
            self.rules = Rules(find_config(config.rootpath.resolve()), given)
            for name in self.rules.settings(None).runtime_names:
                self._cache.runtime(name)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_report_header(self) -> list[str]:
        runtimes = ", ".join(self.rules.settings(None).runtime_names)
        return [f"workbench: {text}" for text in (runtimes, *self.rules.warnings)]

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.File | None:
        """Every recipe. A model may be anything's fixture, so only if it is named."""
        is_model = file_path.suffix in MODEL_SUFFIXES and parent.session.isinitpath(file_path)
        if self._collects and (file_path.suffix == ".recipe" or is_model):
            return TargetFile.from_parent(parent, path=file_path, plugin=self)
        return None

    def check(
        self,
        target: TargetLike,
        scenario: Scenario | None = None,
        gate: Gate | None = None,
        **demands: Any,
    ) -> Report:
        __tracebackhide__ = True
        file = locate(os.fspath(target)).resolve() if isinstance(target, str | Path) else None
        settings = self.rules.settings(file)
        report = self.judge(
            target,
            settings.runtime_names,
            scenario or settings.scenario,
            gate or settings.gate,
            replace(settings.demands, **demands),
            are_default=not settings.runtimes,
        )
        if not report.passed:
            raise AssertionError(f"\n{terminal.render(report)}")
        return report

    def judge(
        self,
        target: TargetLike,
        names: Sequence[str],
        scenario: Scenario,
        gate: Gate,
        demands: Demands,
        *,
        are_default: bool = False,
    ) -> Report:
        runtimes = [self._cache.runtime(name) for name in names]
        workload = prepare(target, scenario, runtimes).grouped()
        loaded = demands.loaded(workload.target, scenario, runtimes)
        with ExitStack() as stack:
            for device in sorted({runtime.device for runtime in runtimes if runtime.device}):
                stack.enter_context(_device_lock(device))
            report = self._cache.compare(workload, names, gate, are_default=are_default)
            return loaded.judge(report, runtimes, DEFAULT_TIMEOUT).report


class TargetFile(pytest.File):
    def __init__(self, *, plugin: Plugin, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._plugin = plugin

    def collect(self) -> Iterator[pytest.Item]:
        settings = self._plugin.rules.settings(self.path.resolve())
        for name in settings.runtime_names:
            yield TargetTest.from_parent(self, name=name, plugin=self._plugin, settings=settings)


class TargetTest(pytest.Item):
    """One target on the runtime that gives the test its name."""

    def __init__(self, *, plugin: Plugin, settings: Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._plugin, self._settings = plugin, settings

    def runtest(self) -> None:
        target, settings = os.path.relpath(self.path), self._settings
        try:
            report = self._plugin.judge(
                target, [self.name], settings.scenario, settings.gate, settings.demands
            )
        except (InputError, RuntimeFailure) as error:
            raise pytest.fail.Exception(printable(str(error), keep="\n"), pytrace=False) from None
        for text in report.warnings:
            self.warn(UserWarning(printable(text, keep="\n")))
        if not report.passed:
            pytest.fail(terminal.render(report), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{target_name(self.path)} on {self.name}"


def _device_lock(device: str) -> FileLock:
    """Under xdist, the processes take turns on a device."""
    name = hashlib.sha256(os.fsencode(device)).hexdigest()[:32]
    return FileLock(cache_folder() / "devices" / name)

"""The pytest plugin's entry point. Every pytest run imports it, so it loads nothing until asked."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from workbench.commands.suite.collecting import Check, Plugin

_NAME = "workbench-recipes"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("workbench", "TFLite workbench")
    group.addoption("--workbench", action="store_true", help="Collect recipes as tests.")
    group.addoption(
        "--workbench-runtime",
        action="append",
        metavar="RUNTIME",
        help="ENGINE or ENGINE@PLACE; repeat it for several. It implies --workbench.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.option.workbench or config.option.workbench_runtime:
        _plugin(config, collects=True)


@pytest.fixture(scope="session")
def workbench_check(pytestconfig: pytest.Config) -> "Check":
    """`workbench_check(target, scenario=None, gate=None)` fails the test unless `diff` passes.

    Keywords such as `labels`, `min_top1`, `float_model` and `devices` ask for more.
    """
    return _plugin(pytestconfig, collects=False).check


def _plugin(config: pytest.Config, *, collects: bool) -> "Plugin":
    from workbench.commands.suite.collecting import Plugin

    plugin: Plugin | None = config.pluginmanager.get_plugin(_NAME)
    if plugin is None:
        plugin = Plugin(config, collects=collects)
        config.pluginmanager.register(plugin, _NAME)
    return plugin

"""A quantization workbench for TFLite/LiteRT. Whatever is not in `__all__` is private."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Gate",
    "InputError",
    "LintReport",
    "Report",
    "RuntimeFailure",
    "Scenario",
    "Verdict",
    "__version__",
    "compile",
    "diff",
    "lint",
    "run",
]

# Each name loads on first use, so that `workbench --help` and pytest do not wait for NumPy.
# No submodule may have one of these names: importing it would replace the function.
_HOMES = {
    "Gate": "judging.gate",
    "InputError": "support.errors",
    "LintReport": "linting.report",
    "Report": "reports.report",
    "RuntimeFailure": "support.errors",
    "Scenario": "inputs.scenario",
    "Verdict": "reports.report",
    "compile": "commands.compile",
    "diff": "commands.diff",
    "lint": "linting.run",
    "run": "commands.run",
}

if TYPE_CHECKING:
    from workbench.commands.compile import compile
    from workbench.commands.diff import diff
    from workbench.commands.run import run
    from workbench.inputs.scenario import Scenario
    from workbench.judging.gate import Gate
    from workbench.linting.report import LintReport
    from workbench.linting.run import lint
    from workbench.reports.report import Report, Verdict
    from workbench.support.errors import InputError, RuntimeFailure
else:  # Hidden from type checkers, which would take any misspelt name for valid.

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'workbench' has no attribute {name!r}")
        return getattr(import_module(f"workbench.{_HOMES[name]}"), name)

    def __dir__():
        return __all__

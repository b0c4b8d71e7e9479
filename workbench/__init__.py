"""A quantization workbench for TFLite/LiteRT. Whatever is not in `__all__` is private."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Bisection",
    "Comparison",
    "Evaluation",
    "Gate",
    "InputError",
    "LintReport",
    "PinResult",
    "Quantized",
    "Report",
    "RuntimeFailure",
    "Scenario",
    "Verdict",
    "__version__",
    "bisect",
    "compare",
    "compile",
    "diff",
    "evaluate",
    "lint",
    "pin",
    "quantize",
    "run",
]

# Each name loads on first use, so that `workbench --help` and pytest do not wait for NumPy.
# No submodule may have one of these names: importing it would replace the function.
_HOMES = {
    "Bisection": "commands.bisection.result",
    "Comparison": "reports.changes",
    "Evaluation": "reports.evaluation",
    "Gate": "judging.gate",
    "InputError": "support.errors",
    "LintReport": "linting.report",
    "PinResult": "commands.pin.report",
    "Quantized": "commands.quantize",
    "Report": "reports.report",
    "RuntimeFailure": "support.errors",
    "Scenario": "inputs.scenario",
    "Verdict": "reports.report",
    "bisect": "commands.bisection.command",
    "compare": "commands.compare.comparing",
    "compile": "commands.compile",
    "diff": "commands.diff",
    "evaluate": "commands.evaluate",
    "lint": "commands.lint",
    "pin": "commands.pin.pinning",
    "quantize": "commands.quantize",
    "run": "commands.run",
}

if TYPE_CHECKING:
    from workbench.commands.bisection.command import bisect
    from workbench.commands.bisection.result import Bisection
    from workbench.commands.compare.comparing import compare
    from workbench.commands.compile import compile
    from workbench.commands.diff import diff
    from workbench.commands.evaluate import evaluate
    from workbench.commands.lint import lint
    from workbench.commands.pin.pinning import pin
    from workbench.commands.pin.report import PinResult
    from workbench.commands.quantize import Quantized, quantize
    from workbench.commands.run import run
    from workbench.inputs.scenario import Scenario
    from workbench.judging.gate import Gate
    from workbench.linting.report import LintReport
    from workbench.reports.changes import Comparison
    from workbench.reports.evaluation import Evaluation
    from workbench.reports.report import Report, Verdict
    from workbench.support.errors import InputError, RuntimeFailure
else:  # Hidden from type checkers, which would take any misspelt name for valid.

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'workbench' has no attribute {name!r}")
        if name.islower():  # A function, which may meet what a plugin adds.
            import_module("workbench.support.plugin_loading").load_installed()
        return getattr(import_module(f"workbench.{_HOMES[name]}"), name)

    def __dir__():
        return __all__

"""The program's own `--help`, with the commands grouped by job."""

from typing import Any

from typer.core import TyperGroup

JOBS = {
    "Find out why runtimes differ": ("diff", "explain", "bisect", "extract", "fuzz"),
    "Make them agree": ("pin",),
    "Check a model for a device": ("lint", "inspect"),
    "Quantize, and keep the accuracy": ("quantize", "evaluate", "compare"),
    "Gate a build": ("suite", "record", "verify", "report"),
    "Write and run models": ("list", "compile", "decompile", "run"),
    "Reach other runtimes": ("runtimes", "setup", "probe"),
}
COMMANDS = [name for names in JOBS.values() for name in names]


class ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        room = max(map(len, COMMANDS))
        for job, names in JOBS.items():
            rows = [
                (f"{name:{room}}", self.commands[name].get_short_help_str(200)) for name in names
            ]
            with formatter.section(job):
                formatter.write_dl(rows)

"""The `workbench` program: finds the command, and turns errors into exit codes."""

import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from workbench import __version__
from workbench.cli import console
from workbench.cli.groups import with_groups
from workbench.cli.guard import GuardedCommand
from workbench.cli.help import COMMANDS, ByJob
from workbench.support import plugin_loading
from workbench.support.errors import Exit, InputError, explained
from workbench.support.tuning import tune_process


def build_app(only: str | None = None) -> typer.Typer:
    """With `only`, the other commands are not loaded, which keeps start-up short."""
    app = typer.Typer(
        cls=ByJob,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_workbench)
    for name in [only] if only in COMMANDS else COMMANDS:
        command = import_module(f"workbench.cli.commands.{name}").command
        app.command(name, cls=GuardedCommand)(with_groups(command, _load_plugins))
    return app


def main() -> None:
    tune_process()
    console.prepare_streams()
    received = _unwind_on_signals()
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="workbench")
    except Exception as error:
        if received:  # An import that is cut short raises an error of its own.
            sys.exit(128 + received[0])
        if os.environ.get("WORKBENCH_DEBUG"):
            raise
        console.error(str(shown := explained(error)))
        sys.exit(Exit.BAD_INPUT if isinstance(shown, InputError) else Exit.RUNTIME_FAILED)
    finally:
        if signal.SIGINT in received:
            console.error("Interrupted.")


def _unwind_on_signals() -> list[int]:
    """Unwinding ends child processes and removes drafts. Gives the signals, as they come."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is not signal.SIG_IGN:  # `nohup` keeps its meaning.
            signal.signal(ending, unwind)
    return received


def _load_plugins(
    plugins: Annotated[
        list[Path] | None,
        typer.Option(
            "--plugin", metavar="FILE.py", help="Load this plugin; repeat it for several."
        ),
    ] = None,
) -> None:
    plugin_loading.load_installed()
    for file in plugins or ():
        plugin_loading.load_file(file)


def _print_version(asked: bool) -> None:
    if asked:
        console.show(__version__)
        raise typer.Exit


def _workbench(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Explain every bit of a quantized TFLite/LiteRT model, and get one answer everywhere.

    Exit codes: 0 passed, 1 a finding, 2 bad usage or a bad file, 3 a runtime failed or is missing.
    """

"""The `workbench` program: finds the command, and turns errors into exit codes."""

import pkgutil
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from workbench import __version__
from workbench.cli import commands, console
from workbench.cli.groups import with_groups
from workbench.cli.guard import GuardedCommand
from workbench.support.errors import Exit, InputError, RuntimeFailure
from workbench.support.tuning import tune_process

COMMANDS = [module.name for module in pkgutil.iter_modules(commands.__path__)]


def build_app(only: str | None = None) -> typer.Typer:
    """With `only`, the other commands are not loaded, which keeps start-up short."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_workbench)
    for name in [only] if only in COMMANDS else COMMANDS:
        command = import_module(f"workbench.cli.commands.{name}").command
        app.command(name, cls=GuardedCommand)(with_groups(command))
    return app


def main() -> None:
    tune_process()
    # Unwinding, as Ctrl-C does, ends child processes and removes partial files.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is not signal.SIG_IGN:  # `nohup` keeps its meaning.
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    console.prepare_streams()
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="workbench")
    except InputError as error:
        console.error(str(error))
        sys.exit(Exit.BAD_INPUT)
    except RuntimeFailure as failure:
        console.error(str(failure))
        sys.exit(Exit.RUNTIME_FAILED)
    except MemoryError:
        console.error("There is not enough memory for this model and these samples.")
        sys.exit(Exit.BAD_INPUT)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            console.error("Interrupted.")
        raise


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
    """Name the arithmetic behind every bit of a quantized TFLite/LiteRT model.

    Exit codes: 0 passed, 1 a finding, 2 bad usage or a bad file, 3 a runtime failed or is missing.
    """

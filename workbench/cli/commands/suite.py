from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.cli import console
from workbench.cli.destinations import check_outputs
from workbench.cli.options import (
    GateOptions,
    JobsOption,
    RuntimesOption,
    ScenarioOptions,
    SchedulerOption,
    TimeoutOption,
    VerboseOption,
)
from workbench.cli.reporting import (
    Forms,
    HtmlOption,
    JsonOption,
    JunitOption,
    MarkdownOption,
    finish_suite,
)
from workbench.inputs.scenario import DEFAULT_TIMEOUT


def command(
    context: typer.Context,
    patterns: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATTERN]...",
            help="Recipes' names, files, folders or globs. By default the configured targets, "
            "or else every recipe.",
        ),
    ] = None,
    *,
    runtimes: RuntimesOption = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default workbench.toml, or else pyproject.toml."),
    ] = None,
    scenario: ScenarioOptions,
    gate: GateOptions,
    resume: Annotated[
        bool, typer.Option("--resume", help="Skip what passed before and has not changed.")
    ] = False,
    state: Annotated[
        Path, typer.Option(metavar="DIR", help="Where results are kept for --resume.")
    ] = Path("build/suite"),
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    verbose: VerboseOption = False,
    json: JsonOption = None,
    html: HtmlOption = None,
    junit: JunitOption = None,
    markdown: MarkdownOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Judge many targets on many runtimes, and show a matrix."""
    from workbench.commands.suite.config import Settings, find_config, read_config
    from workbench.commands.suite.plan import plan_suite
    from workbench.parallel.pools import open_pool

    forms = Forms(verbose=verbose, json=json, html=html, junit=junit, markdown=markdown)
    given = Settings(**_typed(context, {"runtimes": runtimes, **vars(scenario), **vars(gate)}))
    configured = read_config(config) if config else find_config()
    plan = plan_suite(patterns or (), configured, given)
    read = ({e.target, *e.scenario.files, *e.demands.files, *e.runtimes} for e in plan.entries)
    check_outputs(forms.paths, [configured.path, *set().union(*read)])
    pool = open_pool(jobs, scheduler, timeout, expected=len(plan.entries))
    with closing(pool), console.progress("jobs") as progress:
        from workbench.commands.suite.running import run_suite

        suite = run_suite(plan, pool, state=state, resume=resume, progress=progress)
    finish_suite(suite, forms)


def _typed(context: typer.Context, options: dict[str, Any]) -> dict[str, Any]:
    """Those on the command line: `--seed 0` beats the configuration, and the default does not."""
    sources = {name: context.get_parameter_source(name) for name in options}
    return {name: options[name] for name, s in sources.items() if s and s.name == "COMMANDLINE"}

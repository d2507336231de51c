"""`lightsage evals`."""

from typing import Annotated, Any

import typer

from lightsage.cli.options import Limit, Offset, ResultId, RunId
from lightsage.cli.output import Format, FormatOption, JsonOption, chosen, show

app = typer.Typer(help="Run an eval, and read its analysis and trace.")

# Numbers arrive as text, so that a bad one is listed together with every other fault.
One = str | None
Many = list[str] | None


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


@app.command(context_settings={"allow_extra_args": True})
def run(
    context: typer.Context,
    prompts: Annotated[Many, _flag("--prompt", "TEXT|@FILE", "A task. Repeats.")] = None,
    agent: Annotated[
        Many, _flag("--agent", "AGENT", "claude-code:MODEL, codex:MODEL or command:SHELL. Repeats.")
    ] = None,
    runs: Annotated[One, _flag("--runs", "N", "Repeats of each prompt and agent [1].")] = None,
    judges: Annotated[
        Many, _flag("--judge", "TEXT|@FILE", "A criterion for the LLM judge. Repeats.")
    ] = None,
    checks: Annotated[
        Many, _flag("--check", "SHELL", "Run after the agent; exit 0 passes. Repeats.")
    ] = None,
    judge_model: Annotated[
        Many, _flag("--judge-model", "MODEL", "anthropic:MODEL, openai:MODEL or google:MODEL.")
    ] = None,
    clis: Annotated[
        Many, _flag("--cli", "SHELL", "Installs the CLI under test, once a run. Repeats.")
    ] = None,
    mcps: Annotated[
        Many, _flag("--mcp", "JSON|@FILE", "MCP servers; ${NAME} comes from --env. Repeats.")
    ] = None,
    repository: Annotated[
        One, _flag("--repository", "FOLDER", "Copied to /workspace, less what git ignores.")
    ] = None,
    setup_commands: Annotated[
        Many, _flag("--setup-command", "SHELL", "Run in order before the agent. Repeats.")
    ] = None,
    cleanup_commands: Annotated[
        Many, _flag("--cleanup-command", "SHELL", "Run after every ending. Repeats.")
    ] = None,
    env: Annotated[
        Many, _flag("--env", "NAME[=VALUE]", "A secret; NAME alone reads this shell. Repeats.")
    ] = None,
    setup_env: Annotated[
        Many, _flag("--setup-env", "NAME[=VALUE]", "A secret left out for the agent. Repeats.")
    ] = None,
    variables: Annotated[
        Many, _flag("--var", "NAME=VALUE", "A variable that is no secret. Repeats.")
    ] = None,
    persona: Annotated[One, _flag("--persona", "TEXT|@FILE", "Who the agent's user is.")] = None,
    name: Annotated[One, _flag("--name", "TEXT", "The eval's name [its first prompt].")] = None,
    tags: Annotated[Many, _flag("--tag", "TEXT", "A label for the run. Repeats.")] = None,
    image: Annotated[
        One, _flag("--image", "IMAGE", "Any Linux image with sh [Debian with Node and Python].")
    ] = None,
    network: Annotated[
        One, _flag("--network", "NAME", "bridge, none, host or a Docker network [bridge].")
    ] = None,
    cpus: Annotated[One, _flag("--cpus", "N", "For each sandbox [no limit].")] = None,
    memory: Annotated[One, _flag("--memory", "SIZE", "For each sandbox [8g].")] = None,
    concurrency: Annotated[One, _flag("--concurrency", "N", "Attempts at a time [4].")] = None,
    timeout: Annotated[One, _flag("--timeout", "SECONDS", "For the agent [1800].")] = None,
    command_timeout: Annotated[
        One, _flag("--command-timeout", "SECONDS", "For any other command [600].")
    ] = None,
    min_pass_rate: Annotated[
        One, _flag("--min-pass-rate", "0..1", "The share of attempts that must pass [1].")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and show the plan; start nothing.")
    ] = False,
    output_format: FormatOption = Format.PRETTY,
    as_json: JsonOption = False,
) -> int:
    """Run prompts x agents x --runs attempts, each in a fresh container, and grade them.

    Exits 0 if the gate is met, 1 if it is missed, 2 on bad input, 3 if errors leave it undecided,
    and 130 if interrupted.
    """
    from setproctitle import setproctitle

    # `--env NAME=VALUE` would otherwise show in every user's `ps` for the whole run.
    setproctitle("lightsage evals run")
    from lightsage.cli.launch import launch

    return launch(context.params, context.args, chosen(output_format, as_json), dry_run=dry_run)


@app.command()
def analysis(
    run_id: RunId = None,
    result_id: ResultId = None,
    offset: Offset = 0,
    limit: Limit = 1000,
    output_format: FormatOption = Format.PRETTY,
    as_json: JsonOption = False,
) -> None:
    """Show each attempt's verdicts, outcome and bottleneck.

    With --result-id, JSON also holds the judge's input and replies.
    """
    from lightsage.cli.views import attempts
    from lightsage.core.settings import Settings
    from lightsage.service.reading import Reader

    page = Reader(Settings()).analysis(run_id, result_id, offset, limit)
    show(page, chosen(output_format, as_json), lambda: attempts.print_analysis(page, offset))


@app.command()
def trace(
    run_id: RunId = None,
    result_id: ResultId = None,
    after_id: Annotated[
        int, typer.Option("--after-id", min=0, max=2**62, help="Start after this event.")
    ] = 0,
    limit: Limit = 500,
    output_format: FormatOption = Format.PRETTY,
    as_json: JsonOption = False,
) -> None:
    """Show what the agents said and did."""
    from lightsage.cli.views import attempts
    from lightsage.core.settings import Settings
    from lightsage.service.reading import Reader

    page = Reader(Settings()).trace(run_id, result_id, after_id, limit)
    show(page, chosen(output_format, as_json), lambda: attempts.print_trace(page))

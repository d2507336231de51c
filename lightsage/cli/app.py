"""The `lightsage` command. Commands import what they need when called, so help is quick."""

import os
import sys
from typing import Annotated

import typer

from lightsage import __version__
from lightsage.cli import eval_runs, evals, machine
from lightsage.cli.output import format_in, report
from lightsage.core.errors import LightsageError

app = typer.Typer(
    help="Find out whether coding agents can finish real tasks with your product.",
    add_completion=False,
    # A traceback with local variables would print secrets.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(evals.app, name="evals")
app.add_typer(eval_runs.app, name="eval-runs")
app.add_typer(machine.agents, name="agents")
app.command()(machine.doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lightsage {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    arguments = sys.argv[1:]
    try:
        code = _run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    sys.exit(code)


def _run(arguments: list[str]) -> int:
    try:
        return int(app(arguments, prog_name="lightsage", standalone_mode=False) or 0)
    except typer.TyperException as usage:
        context = getattr(usage, "ctx", None)
        remedy = f"See `{context.command_path if context else 'lightsage'} --help`."
        if context and usage.message == "Missing command.":
            remedy = f"\n{context.get_help()}"
        error = LightsageError("usage", usage.format_message(), remedy)
    except LightsageError as raised:
        error = raised
    report(error, format_in(arguments))
    return error.exit_code

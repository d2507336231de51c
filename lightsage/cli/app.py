"""The `lightsage` command. Commands import what they need lazily, so help is quick."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from lightsage import __version__
from lightsage.cli.output import CLOSED_PIPE, format_in, report
from lightsage.core.errors import LightsageError
lazy from lightsage.cli import files, judge_check, machine, saved

_GROUPS = {
    "evals": ("evals", "app"),
    "eval-runs": ("eval_runs", "app"),
    "agents": ("machine", "agents"),
    "connections": ("connections", "app"),
    "studio": ("studio", "app"),
}


def _build(wanted: str, *, has_entry: bool) -> typer.Typer:
    """Typer takes a while over each command, so only the `wanted` group gets its own."""
    app = typer.Typer(
        help="Find out whether coding agents can finish real tasks with your product.",
        add_completion=False,
        # A traceback with local variables would print secrets.
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    if wanted in _GROUPS:
        module, name = ("entry", "app") if has_entry and wanted == "evals" else _GROUPS[wanted]
        app.add_typer(getattr(import_module(f"lightsage.cli.{module}"), name), name=wanted)
        return app
    for group, (module, name) in _GROUPS.items():
        text = getattr(import_module(f"lightsage.cli.{module}"), name).info.help
        app.add_typer(typer.Typer(help=text), name=group)
    for name, of in saved.CATALOGUES.items():
        app.add_typer(saved.group(of) if name == wanted else typer.Typer(help=of.help), name=name)
    for loose in () if wanted in saved.CATALOGUES else (files, machine, judge_check):
        app.add_typer(loose.app)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lightsage {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports and large evals make many objects and little garbage; the default is 2,000.
    gc.set_threshold(5_000)
    arguments = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        code = CLOSED_PIPE
    if code == CLOSED_PIPE:  # Or Python's own flush at exit complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # Or the interpreter takes a tenth of a second to free what the system will.
    sys.exit(code)


def run(arguments: list[str]) -> int:
    wanted = next((word for word in arguments if not word.startswith("-")), "")
    app = _build(wanted, has_entry=any(w.partition("=")[0] == "--entry" for w in arguments))
    try:
        return int(app(arguments, prog_name="lightsage", standalone_mode=False) or 0)
    except typer.TyperException as usage:
        context = getattr(usage, "ctx", None)
        remedy = f"See `{context.command_path if context else 'lightsage'} --help`."
        if context and usage.message == "Missing command.":
            remedy = f"\n{context.get_help()}"
        error = LightsageError("usage", usage.format_message().replace("Value error, ", ""), remedy)
    except LightsageError as raised:
        error = raised
    report(error, format_in(arguments), in_one_line=arguments[:2] == ["evals", "monitor"])
    return error.exit_code

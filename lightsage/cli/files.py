"""`lightsage init` and `schema`."""

import json
from pathlib import Path
from typing import Annotated, Any
lazy import shlex

import typer

from lightsage.cli import flags
from lightsage.cli.options import Call, command
from lightsage.cli.output import Format, dump, show
from lightsage.core.text import plain
lazy from lightsage.inputs.schema import eval_schema
lazy from lightsage.service.starter import write_starter

app = typer.Typer()


def _schema() -> dict[str, Any]:
    return eval_schema({key: flag.help for key, flag in flags.LAUNCH.items()})


@command(app, "init", local=True)
def init(
    call: Call,
    path: Annotated[Path, typer.Argument(metavar="[FILE]")] = Path("eval.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace it if it exists.")] = False,
) -> None:
    """Write a small eval file that runs, and its JSON Schema for your editor."""
    written = write_starter(path, json.dumps(_schema(), indent=2), call.settings, force=force)
    launch = f"lightsage evals run --file {shlex.quote(written.file)}"
    text = f"Wrote {written.file} and {written.schema_file}. To run it:\n\n  {launch}"
    show(written, call.output, lambda: print(plain(text)))


@command(app, "schema", local=True)
def schema(call: Call) -> None:
    """Print the JSON Schema of an eval file."""
    dump(_schema(), Format.YAML if call.output is Format.YAML else Format.JSON)

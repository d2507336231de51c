"""`create`, `list`, `retrieve`, `update` and `delete`, for everything that is saved."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from lightsage.cli import flags
from lightsage.cli.flags import Flag
from lightsage.cli.options import Call, Limit, Offset, command
from lightsage.cli.output import show
from lightsage.core.errors import LightsageError
lazy from lightsage.cli.views import saved
lazy from lightsage.inputs.eval_file import eval_file_text, write_new
lazy from lightsage.models.saved import Kind, Saved

Target = Annotated[str | None, typer.Argument(metavar="[ID|NAME]", show_default=False)]
_NAME = {"name": Flag("--name", "TEXT", "The name that it can be used by.")}


@dataclass(frozen=True)
class Group:
    kind: str
    """Its name in `Kind`, which help does without."""
    noun: str
    help: str
    fields: dict[str, Flag]
    on_update: dict[str, Flag] = field(default_factory=dict)
    everywhere: dict[str, Flag] = field(default_factory=dict)

    @property
    def id_flag(self) -> str:
        return f"--{self.kind.lower().replace('_', '-')}-id"


EVALS = Group("EVAL", "eval", "", flags.EVAL, flags.WITHOUT | flags.UNSET)
CONFIGURATIONS = Group(
    "CONFIGURATION",
    "configuration",
    "Sets of a repository, an environment and tools to launch an eval with.",
    _NAME | flags.CONFIGURED | flags.BODY,
    flags.WITHOUT | flags.UNSET,
    {"owner": Flag("--eval-id", "ID|NAME", "The eval that it belongs to.")},
)
_URL = Flag("--repo-url --url --path --repository", "URL|FOLDER", "Where it is.")
_REF = Flag("--ref", "REF", "A branch, tag or commit.")
_INSTALL = Flag("--install-command --cli", "SHELL", "What installs it.")
_SERVER = Flag("--mcp", "JSON|@FILE", "The server. Its literal secrets are kept encrypted.")
_SOURCE = Flag("--source --skill", "SOURCE", "A folder, a git URL or OWNER/REPO.")
CATALOGUES = {
    "repositories": Group(
        "REPOSITORY",
        "repository",
        "Saved workspaces.",
        _NAME | {"url": _URL, "ref": _REF} | flags.BODY,
    ),
    "environments": Group(
        "ENVIRONMENT",
        "environment",
        "Saved profiles of secrets. Their values are never shown.",
        _NAME | flags.SECRETS | flags.BODY,
        flags.UNSET,
    ),
    "clis": Group(
        "CLI", "CLI", "Saved install commands.", _NAME | {"install_command": _INSTALL} | flags.BODY
    ),
    "mcp-servers": Group(
        "MCP_SERVER", "MCP server", "Saved MCP servers.", _NAME | {"server": _SERVER} | flags.BODY
    ),
    "skills": Group("SKILL", "skill", "Saved skills.", _NAME | {"source": _SOURCE} | flags.BODY),
}


def group(described: Group) -> typer.Typer:
    app = typer.Typer(help=described.help)
    add_commands(app, described)
    return app


def add_commands(app: typer.Typer, of: Group) -> None:
    noun, is_eval = of.noun, of is EVALS
    named = {"id": Flag(f"{of.id_flag} --id", "ID|NAME", f"The {noun}.")} | of.everywhere
    by_name = named | {"name": Flag("--name", "NAME", "The same.")}

    @command(app, "create", of.everywhere | of.fields, f"Save a new {noun}.")
    def create(call: Call) -> None:
        kind, owner = _place(of, call)
        created = call.api.create(kind, call.sources(values_needed=not is_eval), owner)
        _show(created, call)

    @command(app, "list", of.everywhere, "List them, newest first.")
    def list_(call: Call, offset: Offset = 0, limit: Limit = 100) -> None:
        _refuse_stray(call)
        page = call.api.page(*_place(of, call), offset, limit)
        show(page, call.output, lambda: saved.print_list(page, noun, offset))

    @command(app, "retrieve", by_name | (_TO_FILE if is_eval else {}), f"Show one {noun}.")
    def retrieve(call: Call, target: Target = None) -> None:
        (kind, owner), wanted = _place(of, call), _named(of, call, target, "id", "name")
        _refuse_stray(call)
        if out := call.flags.get("out"):
            text = eval_file_text(call.api.definition(wanted), Path(out))
            write_new(Path(out), text, force="force" in call.flags)
            typer.echo(f"Wrote {out}.", err=True)
        _show(call.api.retrieve(kind, wanted, owner), call)

    text = "Replace the fields that are given, and keep the others."

    @command(app, "update", named | of.fields | of.on_update, text)
    def update(call: Call, target: Target = None) -> None:
        kind, owner = _place(of, call)
        # With nothing else to go by, --name says which one, and so renames nothing.
        by = "id" if target or "id" in call.flags else "name"
        wanted = _named(of, call, target, by)
        given = call.sources(values_needed=not is_eval)
        _show(updated := call.api.update(kind, wanted, given, owner), call)
        if getattr(updated, "file", None):
            typer.echo("This eval follows its file: a launch of that will undo this.", err=True)

    text = "Delete an eval and its configurations. Its runs stay."

    @command(app, "delete", by_name, text if is_eval else f"Delete a {noun} that is not in use.")
    def delete(call: Call, target: Target = None) -> None:
        (kind, owner), wanted = _place(of, call), _named(of, call, target, "id", "name")
        _refuse_stray(call)
        deleted = call.api.delete(kind, wanted, owner)
        show(deleted, call.output, lambda: print(f"Deleted {deleted.id}."))


_TO_FILE = {
    "out": Flag("--out", "FILE", "Also write it as an eval file, in YAML or JSON."),
    "force": Flag("--force", "", "Replace that file if it exists."),
}


def _place(of: Group, call: Call) -> tuple[Kind, str | None]:
    return Kind[of.kind], call.flags.pop("owner", None)


def _named(of: Group, call: Call, target: str | None, *keys: str) -> str:
    given = [call.flags.pop(key) for key in keys if key in call.flags] + [target] * bool(target)
    if len(given) != 1:
        remedy = f"Pass {of.id_flag} once, with its id or its name."
        raise LightsageError("usage", f"Name one {of.noun}.", remedy)
    return str(given[0])


def _refuse_stray(call: Call) -> None:
    if call.stray:
        raise LightsageError("usage", "This command has words that no flag takes.", "See --help.")


def _show(entry: Saved, call: Call) -> None:
    show(entry, call.output, lambda: saved.print_saved(entry))

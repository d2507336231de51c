"""`lightsage connections`, and which server a command works on."""

from typing import Annotated

import typer

from lightsage.cli.options import Call, command
from lightsage.cli.output import show
from lightsage.core.errors import LightsageError
lazy from lightsage.cli.views.terminal import columns
lazy from lightsage.client.connections import LOCAL, Connections, checked
lazy from lightsage.models.base import Page
lazy from lightsage.models.saved import Deleted
lazy from lightsage.models.team import Connection

app = typer.Typer(help="Servers that commands can work on.")
_Name = Annotated[str, typer.Argument(metavar="NAME")]


def choose(call: Call, pasted: dict[str, str]) -> Connection | None:
    """Each pasted URL is replaced by its run's id."""
    direct, profiles = dict(call.server), Connections(call.settings)
    name = direct.pop("connection", None)
    name = call.settings.get("LIGHTSAGE_CONNECTION") if name is None else name
    if direct and (name is not None or len(direct) != 2 or pasted):
        message = "--api-url and --api-key-env go together, with ids and with no connection."
        raise LightsageError("usage", message, "Use them, or --connection or LIGHTSAGE_CONNECTION.")
    if direct:
        return checked(Connection(name="", **direct))
    if name == LOCAL and pasted:
        raise LightsageError("usage", "A URL is not a local run.", "Leave out --connection.")
    chosen = None if name in (None, LOCAL) else profiles.get(str(name))
    for argument in pasted:
        chosen, pasted[argument] = profiles.of_page(pasted[argument], chosen)
    return chosen


@command(app, "add", local=True)
def add(
    call: Call,
    name: _Name,
    api_url: Annotated[str, typer.Option("--api-url", metavar="URL", help="The server.")],
    api_key_env: Annotated[
        str, typer.Option("--api-key-env", metavar="NAME", help="The variable that holds its key.")
    ],
    studio_url: Annotated[
        str | None, typer.Option("--studio-url", metavar="URL", help="Its pages, if elsewhere.")
    ] = None,
    environment: Annotated[
        str | None,
        typer.Option(
            "--environment", metavar="NAME", help="Where `studio evals` looks by default."
        ),
    ] = None,
) -> None:
    """Save a server's address. Its key is never saved."""
    urls = {"api_url": api_url, "studio_url": studio_url}
    new = Connection(name=name, **urls, api_key_env=api_key_env, environment=environment)
    Connections(call.settings).add(new)
    show(new, call.output, lambda: print(f"Added. Use it with --connection {new.name}."))


@command(app, "list", local=True)
def list_connections(call: Call) -> None:
    """List them, newest first."""
    page = Page[Connection](data=Connections(call.settings).all())
    rows = [[each.name, each.api_url, each.api_key_env] for each in page.data]
    show(page, call.output, lambda: columns(["Name", "Server", "Key in"], rows))


@command(app, "remove", local=True)
def remove(call: Call, name: _Name) -> None:
    """Forget one."""
    Connections(call.settings).remove(name)
    show(Deleted(id=name), call.output, lambda: print(f"Removed {name}."))

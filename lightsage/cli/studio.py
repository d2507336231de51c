"""`lightsage studio`. Those of this file work on the store itself, so they are the operator's."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from lightsage.cli import suites
from lightsage.cli.options import Call, command
from lightsage.cli.output import show
from lightsage.core.errors import LightsageError
lazy from lightsage.cli.signals import on_stop_signals
lazy from lightsage.cli.views.team import print_keys, print_new_key, print_projects
lazy from lightsage.service import team

app = typer.Typer(help="A server for a team, and the suites of deployed applications.")
keys = typer.Typer(help="API keys. Each belongs to one project.")
projects = typer.Typer(help="Each project's limits and spend.")
app.add_typer(suites.app, name="evals")
app.add_typer(keys, name="keys")
app.add_typer(projects, name="projects")
_Scope = StrEnum("_Scope", "studio:read eval:run eval:write")
_Slots = Annotated[
    int,
    typer.Option(
        "--concurrency", metavar="N", min=1, max=1024, help="Attempts at a time, over all runs."
    ),
]


@command(app, "serve", local=True)
def serve(
    call: Call,
    host: Annotated[
        str, typer.Option("--host", metavar="HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="0 picks one.")
    ] = 8750,
    slots: _Slots = 8,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave runs to `studio worker`.")
    ] = False,
) -> None:
    """Serve the API and the web pages, and carry out runs. SIGTERM lets attempts finish."""
    try:
        from lightsage.server.main import serve
    except ModuleNotFoundError:
        remedy = "Install it: pip install 'lightsage[studio]'."
        raise LightsageError(
            "missing_extra", "A server needs the `studio` extra.", remedy
        ) from None
    serve(call.settings, (host, port), 0 if no_worker else slots, on_stop_signals)


@command(app, "worker", local=True)
def worker(
    call: Call,
    slots: _Slots = 8,
    pulse: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep touching this, for a liveness probe.")
    ] = None,
) -> None:
    """Carry out queued runs. SIGTERM lets its attempts finish; a second one interrupts them."""
    queue_worker = team.new_worker(call.settings, slots)
    queue_worker.pulse = pulse
    try:
        if pulse:
            pulse.touch()
    except OSError as error:
        message = f"--pulse cannot be written: {error.strerror}."
        raise LightsageError("file", message, "Name a file in a writable folder.") from None
    on_stop_signals(lambda *_: queue_worker.stop())
    queue_worker.run()


@command(keys, "create", local=True)
def create_key(
    call: Call,
    scopes: Annotated[
        list[_Scope] | None, typer.Option("--scope", help="What it may do [all]. Repeats.")
    ] = None,
    project: Annotated[
        str, typer.Option("--project", metavar="NAME", help="Any name makes one.")
    ] = "default",
    name: Annotated[str, typer.Option("--name", metavar="TEXT", help="Who or what holds it.")] = "",
    environments: Annotated[
        list[str] | None,
        typer.Option(
            "--environment", metavar="NAME", help="Whose suites it may start [all]. Repeats."
        ),
    ] = None,
) -> None:
    """Make a key, which is shown this once. With no --scope it has every scope."""
    wanted = cast(Any, [str(scope) for scope in scopes or ()])
    new = team.create_key(call.settings, project, name, wanted, environments or ())
    show(new, call.output, lambda: print_new_key(new))


@command(keys, "list", local=True)
def list_keys(call: Call) -> None:
    """List them, newest first."""
    page = team.list_keys(call.settings)
    show(page, call.output, lambda: print_keys(page.data))


@command(keys, "revoke", local=True)
def revoke_key(
    call: Call,
    key_id: Annotated[str | None, typer.Argument(metavar="[ID]", show_default=False)] = None,
    flagged: Annotated[
        str | None, typer.Option("--key-id", "--id", metavar="ID", help="The same.")
    ] = None,
) -> None:
    """End a key, and the browser sessions that it signed in. Its runs go on."""
    key = team.revoke_key(call.settings, key_id or flagged or "")
    show(key, call.output, lambda: print_keys([key]))


@command(projects, "list", local=True)
def list_projects(call: Call) -> None:
    """List those that have a key or a limit."""
    page = team.list_projects(call.settings)
    show(page, call.output, lambda: print_projects(page.data))


@command(projects, "limit", local=True)
def limit_project(
    call: Call,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    max_concurrency: Annotated[
        str | None, typer.Option(metavar="N|none", help="Attempts at a time, over all its runs.")
    ] = None,
    max_monthly_cost: Annotated[
        str | None, typer.Option(metavar="DOLLARS|none", help="For each calendar month, in UTC.")
    ] = None,
) -> None:
    """Set or lift a project's limits. Runs that are under way heed them too."""
    given = {"max_concurrency": max_concurrency, "max_monthly_cost": max_monthly_cost}
    project = team.limit_project(
        call.settings, name, {k: v for k, v in given.items() if v is not None}
    )
    show(project, call.output, lambda: print_projects([project]))

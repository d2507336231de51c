"""`lightsage agents`, `doctor` and `prune`."""

from typing import Annotated

import typer

from lightsage.cli.options import Call, command
from lightsage.cli.output import show

app = typer.Typer()
agents = typer.Typer(help="The agents that a run can use.")


@command(agents, "list")
def list_agents(call: Call) -> None:
    """List the harnesses, their versions and the keys that they need."""
    from lightsage.cli.views import machine

    page = call.api.list_agents()
    show(page, call.output, lambda: machine.print_agents(page))


@command(app, "doctor")
def doctor(call: Call) -> int:
    """Check Docker, the store and the keys. Exits 2 if no run could start."""
    from lightsage.cli.views import machine

    health = call.api.doctor()
    show(health, call.output, lambda: machine.print_health(health))
    return 0 if health.ok else 2


@command(app, "prune", local=True)
def prune(
    call: Call,
    days: Annotated[
        int,
        typer.Option(
            "--older-than",
            metavar="DAYS",
            min=2,
            max=36500,
            help="For cached images, unused since.",
        ),
    ] = 30,
    all_: Annotated[
        bool, typer.Option("--all", help="Also the images of runs that could be resumed.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove stray containers, ended runs' images and old cached images."""
    from lightsage.cli.views import machine
    from lightsage.service.control import prune

    pruned = prune(call.settings, days, all_=all_, dry_run=dry_run)
    show(pruned, call.output, lambda: machine.print_pruned(pruned))

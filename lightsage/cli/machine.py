"""`lightsage agents`, `doctor`, `prebuild` and `prune`."""

from enum import StrEnum
from typing import Annotated, Any, cast

import typer

from lightsage.cli import flags
from lightsage.cli.options import Call, command
from lightsage.cli.output import show
lazy from lightsage.cli.progress import Progress
lazy from lightsage.cli.views import machine
lazy from lightsage.service import control
lazy from lightsage.service.prebuild import prebuild as build_images

_Backend = StrEnum("_Backend", "docker kubernetes")
_BAKED = "agent image repository clis cli_source skills env setup_env env_file vars command_timeout"
app = typer.Typer()
agents = typer.Typer(help="The agents that a run can use.")


@command(agents, "list")
def list_agents(call: Call) -> None:
    """List the harnesses, their versions and the keys that they need."""
    page = call.api.list_agents()
    show(page, call.output, lambda: machine.print_agents(page))


@command(app, "doctor")
def doctor(
    call: Call,
    backend: Annotated[
        _Backend | None,
        typer.Option(
            case_sensitive=False, help="For kubernetes it pushes an image, and runs pods."
        ),
    ] = None,
) -> int:
    """Check the back end, the store and the keys. Exits 2 if no run could start."""
    call.api.tell = Progress().step
    health = call.api.doctor(cast(Any, backend and backend.value))
    show(health, call.output, lambda: machine.print_health(health))
    return 0 if health.ok else 2


@command(app, "prebuild", flags.of_launch(*_BAKED.split()), local=True)
def prebuild(call: Call) -> None:
    """Push an image to LIGHTSAGE_REGISTRY, with which runs on Kubernetes need no Docker."""
    made = build_images(call.sources(), call.settings, Progress())
    show(made, call.output, lambda: print(made.image))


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
    pruned = control.prune(call.settings, days, all_=all_, dry_run=dry_run)
    show(pruned, call.output, lambda: machine.print_pruned(pruned))

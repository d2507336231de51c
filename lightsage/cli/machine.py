"""`lightsage agents` and `lightsage doctor`."""

import typer

from lightsage.cli.output import Format, FormatOption, JsonOption, chosen, show

agents = typer.Typer(help="The agents that a run can use.")


@agents.command("list")
def list_agents(output_format: FormatOption = Format.PRETTY, as_json: JsonOption = False) -> None:
    """List the harnesses, their versions and the keys that they need."""
    from lightsage.cli.views import machine
    from lightsage.core.settings import Settings
    from lightsage.service import agents

    page = agents.list_agents(Settings())
    show(page, chosen(output_format, as_json), lambda: machine.print_agents(page))


def doctor(output_format: FormatOption = Format.PRETTY, as_json: JsonOption = False) -> int:
    """Check Docker, the store and the keys. Exits 2 if no run could start."""
    from lightsage.cli.views import machine
    from lightsage.core.settings import Settings
    from lightsage.service.doctor import diagnose

    health = diagnose(Settings())
    show(health, chosen(output_format, as_json), lambda: machine.print_health(health))
    return 0 if health.ok else 2

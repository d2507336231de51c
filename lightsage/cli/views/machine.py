"""The agents and the doctor's findings."""

from lightsage.cli.views.terminal import line, table
from lightsage.models.base import Page
from lightsage.models.machine import AgentInfo, Health

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


def print_agents(page: Page[AgentInfo]) -> None:
    rows = [
        [
            agent.id,
            agent.version or "-",
            f"{agent.key_variable or 'none'}{'' if agent.ready else ' (not set)'}",
            agent.example,
        ]
        for agent in page.data
    ]
    table(["Id", "Version", "Key", "Example"], rows)


def print_health(health: Health) -> None:
    for check in health.checks:
        line((f"{check.status:8}", _STYLES[check.status]), f"{check.name:13}", check.message)
        if check.remedy:
            line((check.remedy, "dim"), indent=21)

"""The agents, the doctor's findings, and what was pruned."""

from lightsage.agents import HARNESSES
from lightsage.cli.views.terminal import columns, line
from lightsage.models.base import Page
from lightsage.models.machine import AgentInfo, Health, Pruned

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


def print_agents(page: Page[AgentInfo]) -> None:
    rows = [[agent.id, agent.version or "-", _key(agent), agent.example] for agent in page.data]
    columns(["Id", "Version", "Key", "Example"], rows)


def _key(agent: AgentInfo) -> str:
    if agent.ready:
        return agent.key_variable or "none"
    has_choice = agent.id in HARNESSES and HARNESSES[agent.id].providers[1:]
    return "any provider's (none set)" if has_choice else f"{agent.key_variable} (not set)"


def print_health(health: Health) -> None:
    for check in health.checks:
        line((f"{check.status:8}", _STYLES[check.status]), f"{check.name:13}", check.message)
        if check.remedy:
            line((check.remedy, "dim"), indent=21)


def print_pruned(pruned: Pruned) -> None:
    verb = "Would remove" if pruned.dry_run else "Removed"
    for noun, names in (("container", pruned.containers), ("image", pruned.images)):
        for name in names:
            line(f"{verb} the {noun} {name}.")
    if not pruned.containers and not pruned.images:
        line("There is nothing to remove.")

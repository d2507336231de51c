"""The harnesses that can be named in `--agent`."""

from lightsage.agents import all_harnesses
from lightsage.core.settings import Settings
from lightsage.models.base import Page
from lightsage.models.machine import AgentInfo
from lightsage.providers.catalog import first_set, needed_variable


def list_agents(settings: Settings) -> Page[AgentInfo]:
    data = []
    for harness in all_harnesses().values():
        usable = first_set(harness.providers, settings)
        shown = usable or harness.provider
        data.append(
            AgentInfo(
                id=harness.name,
                name=harness.title,
                version=harness.version,
                example=harness.example,
                key_variable=needed_variable(shown) if shown else None,
                ready=shown is usable,
            )
        )
    return Page[AgentInfo](data=data)

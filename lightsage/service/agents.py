"""The harnesses that can be named in `--agent`."""

from lightsage.agents import all_harnesses
from lightsage.core.settings import Settings
from lightsage.models.base import Page
from lightsage.models.machine import AgentInfo


def list_agents(settings: Settings) -> Page[AgentInfo]:
    data = []
    for harness in all_harnesses().values():
        key = harness.provider.key_variable if harness.provider else None
        data.append(
            AgentInfo(
                id=harness.name,
                name=harness.title,
                version=harness.version,
                example=harness.example,
                key_variable=key,
                ready=key is None or settings.get(key) is not None,
            )
        )
    return Page[AgentInfo](data=data)

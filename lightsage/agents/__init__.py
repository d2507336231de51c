"""The harnesses. A new one is a file here and a line in this table."""

import re
from dataclasses import dataclass

from lightsage.agents.base import Harness
from lightsage.agents.claude_code import ClaudeCode
from lightsage.agents.codex import Codex
from lightsage.agents.command import ShellCommand
from lightsage.core.errors import LightsageError, suggest
from lightsage.core.text import one_line
from lightsage.providers.catalog import model_id

HARNESSES: dict[str, Harness] = {
    harness.name: harness for harness in (ClaudeCode(), Codex(), ShellCommand())
}


@dataclass(frozen=True)
class Agent:
    harness: Harness
    model: str
    """As the provider spells it; for `command:`, the command."""


def parse_agent(text: str) -> Agent:
    name, _, model = (part.strip() for part in text.partition(":"))
    harness = HARNESSES.get(name.lower())
    if harness is None:
        raise LightsageError(
            "unknown_agent",
            f"--agent: there is no harness {one_line(name)!r}.",
            f"{suggest(name, HARNESSES)} An agent is HARNESS:MODEL; see `lightsage agents list`.",
        )
    if not model or (harness.provider and re.search(r"\s", model)):
        what = "model" if harness.provider else "command"
        raise LightsageError(
            "unknown_agent",
            f"--agent {one_line(text)!r} does not name one {what}.",
            f"Write it as in {harness.example}.",
        )
    return Agent(harness, model_id(model) if harness.provider else model)

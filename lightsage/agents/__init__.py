"""The harnesses. A new one is a file here and a line in this table, or another package's."""

import re
from dataclasses import dataclass
from functools import cache
lazy from importlib.metadata import entry_points

from lightsage.agents.base import Harness
from lightsage.agents.claude_code import ClaudeCode
from lightsage.agents.codex import Codex
from lightsage.agents.command import ShellCommand
from lightsage.agents.gemini_cli import GeminiCli
from lightsage.agents.opencode import OpenCode
from lightsage.core.errors import LightsageError, suggest
from lightsage.core.text import one_line
from lightsage.providers.catalog import Provider

LATEST = "latest"
HARNESSES: dict[str, Harness] = {
    harness.name: harness
    for harness in (ClaudeCode(), Codex(), GeminiCli(), OpenCode(), ShellCommand())
}


@dataclass(frozen=True)
class Agent:
    harness: Harness
    model: str
    """As the provider spells it; for `command:`, the command."""
    provider: Provider | None


@cache
def all_harnesses() -> dict[str, Harness]:
    """With those of other packages, which take a while to look for."""
    found = {}
    for point in entry_points(group="lightsage.harnesses"):
        try:
            harness = point.load()()
            found[harness.name] = harness
        except Exception as error:
            message = f"The harness {point.name} cannot be loaded: {one_line(repr(error), 300)}."
            raise LightsageError("unknown_agent", message, "Mend or remove its package.") from None
    return HARNESSES | found | HARNESSES


def parse_agent(text: str) -> Agent:
    head, _, model = (part.strip() for part in text.partition(":"))
    name, at, version = head.partition("@")
    harness = HARNESSES.get(name.lower()) or all_harnesses().get(name.lower())
    if harness is None:
        nearest = suggest(name, all_harnesses())
        raise LightsageError(
            "unknown_agent",
            f"--agent: there is no harness {one_line(name)!r}.",
            f"{nearest} An agent is HARNESS:MODEL; see `lightsage agents list`.",
        )
    if not model or (harness.provider and re.search(r"\s", model)):
        what = "model" if harness.provider else "command"
        raise LightsageError(
            "unknown_agent",
            f"--agent {one_line(text)!r} does not name one {what}.",
            f"Write it as in {harness.example}.",
        )
    if at and not (harness.npm_name and re.fullmatch(rf"{LATEST}|\d+\.\d+\.\d+[\w.-]*", version)):
        remedy = "Write one such as @1.2.3, or @latest." if harness.npm_name else "Leave it out."
        message = f"--agent: {harness.title} has no version {one_line(version)!r}."
        raise LightsageError("unknown_agent", message, remedy)
    provider, model = harness.route(model)
    return Agent(harness.at(version) if at else harness, model, provider)

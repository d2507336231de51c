"""What a harness must say: how to install it, start it and read its events."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lightsage.models.event import Event
from lightsage.models.mcp import McpServer
from lightsage.providers.catalog import Provider, model_id
from lightsage.sandbox import ROOT


@dataclass(frozen=True)
class Platform:
    cpu: str
    """As npm names it: x64 or arm64."""
    musl: bool


@dataclass(frozen=True)
class Package:
    spec: str
    """For `npm pack`."""
    folder: str = "."
    """The part of it that is installed."""


@dataclass(frozen=True)
class Task:
    model: str
    prompt: str
    persona: str | None
    mcps: list[McpServer]
    mcp_timeout: float
    env: dict[str, str] = field(repr=False)
    """The image's variables and the attempt's."""
    provider: Provider | None = None
    web_tools: bool = True
    """Whether the provider's own search and fetch may be used."""
    gateway_url: str = ""
    gateway_key: str = ""


@dataclass(frozen=True)
class Launch:
    script: str
    stdin: str
    env: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)


class Transcript(ABC):
    """Turns one attempt's JSON lines into events, and keeps what they say of its ending."""

    def __init__(self, servers: list[str]) -> None:
        self.servers = servers
        self.answer: str | None = None
        self.finished = False
        """The harness has printed its closing event."""
        self.error: str | None = None
        self.mcp_fault: str | None = None

    @abstractmethod
    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        """May raise on a line of another shape; the caller keeps such a line as text."""

    def read_stderr(self, text: str) -> None:
        """Some start-up failures are reported nowhere else. It gets the start of stderr, so far."""
        return

    def close(self) -> None:
        return

    def tool_name(self, name: str, prefix: str = "") -> str:
        """An MCP tool's as `mcp__SERVER__TOOL`, from a harness that writes `SERVER_TOOL`."""
        for server in sorted(self.servers, key=len, reverse=True):
            if name.startswith(start := f"{prefix}{server}_"):
                return f"mcp__{server}__{name.removeprefix(start)}"
        return name


class Harness(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    example: ClassVar[str]
    version: str | None = None
    npm_name: ClassVar[str] = ""
    """The package whose newest version `@latest` means."""
    provider: ClassVar[Provider | None] = None
    reserved: ClassVar[tuple[str, ...]] = ()
    """Variables that would take the harness around the gateway."""
    needs_bash: ClassVar[bool] = False
    needs_node: ClassVar[bool] = False
    needs_ripgrep: ClassVar[bool] = False
    executable: ClassVar[str] = ""
    skills_folder: ClassVar[str] = ".agents/skills"
    """Below the home folder."""

    @property
    def folder(self) -> str:
        pinned = "" if self.version == type(self).version else f"-{self.version}"
        return f"{ROOT}/agents/{self.name}{pinned}"

    @property
    def command(self) -> list[str]:
        return [f"{self.folder}/node"] * self.needs_node + [f"{self.folder}/{self.executable}"]

    @property
    def providers(self) -> list[Provider]:
        """Any one of these will do."""
        return [self.provider] if self.provider else []

    def at(self, version: str) -> Harness:
        other = copy(self)
        other.version = version
        return other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Harness) and self.folder == other.folder

    def __hash__(self) -> int:
        return hash(self.folder)

    def route(self, model: str) -> tuple[Provider | None, str]:
        """Who serves this model, and how they spell it."""
        return self.provider, model_id(model) if self.provider else model

    def package(self, platform: Platform) -> Package | None:
        return None

    @abstractmethod
    def launch(self, task: Task) -> Launch: ...

    def transcript(self, servers: list[str]) -> Transcript | None:
        """None when stdout is the answer itself."""
        return None


def tool_call(call_id: str, tool: str, arguments: Any, **data: Any) -> Event:
    command = arguments.get("command") if isinstance(arguments, dict) else None
    shown = command if isinstance(command, str) else json.dumps(arguments, ensure_ascii=False)
    return Event(
        type="tool_call",
        message=f"{tool}: {shown}",
        tool_call_id=call_id,
        data={"tool": tool, "input": arguments, **data},
    )


def tool_result(
    call_id: str, content: Any, *, is_error: bool | None, exit_code: int | None = None, **data: Any
) -> Event:
    if isinstance(content, list):
        content = "\n".join(block.get("text", f"[{block.get('type')}]") for block in content)
    return Event(
        type="tool_result",
        message=content or "",
        tool_call_id=call_id,
        data={"is_error": is_error, "exit_code": exit_code, **data},
    )


def not_a_slash_command(prompt: str) -> str:
    """A harness that has them would run "/clear the cache" as one."""
    return f"\n{prompt}" if prompt.startswith("/") else prompt


def stdio_command(server: McpServer) -> dict[str, Any]:
    """Not every client has a setting for the working folder, so a shell changes to it."""
    if not server.cwd:
        return {"command": server.command, "args": server.args}
    start = ["-c", 'cd -- "$0" && exec "$@"', server.cwd, server.command, *server.args]
    return {"command": "/bin/sh", "args": start}


def mcp_json(servers: list[McpServer]) -> str:
    """The common `mcpServers` file."""
    entries = {
        server.name: {"type": "http", "url": server.url, "headers": server.headers}
        if server.type == "http"
        else {"type": "stdio", **stdio_command(server), "env": server.env}
        for server in servers
    }
    return json.dumps({"mcpServers": entries})

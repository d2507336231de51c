"""Gemini CLI."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from lightsage.agents.base import (
    Harness,
    Launch,
    Package,
    Platform,
    Task,
    Transcript,
    not_a_slash_command,
    stdio_command,
    tool_call,
    tool_result,
)
from lightsage.models.event import Event
from lightsage.models.mcp import McpServer
from lightsage.providers.catalog import GOOGLE
from lightsage.sandbox import PRIVATE

_SETTINGS_FILE = f"{PRIVATE}/gemini.json"
_PERSONA_FILE = f"{PRIVATE}/persona.md"


class GeminiCli(Harness):
    name = "gemini-cli"
    title = "Gemini CLI"
    example = "gemini-cli:gemini-2.5-pro"
    version = "0.72.0"
    npm_name = "@google/gemini-cli"
    provider = GOOGLE
    reserved = ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_GENAI_USE_VERTEXAI")
    needs_bash = True
    needs_node = True
    executable = "bundle/gemini.js"

    def package(self, platform: Platform) -> Package:
        return Package(f"{self.npm_name}@{self.version}")

    def launch(self, task: Task) -> Launch:
        argv = [*self.command, "--output-format", "stream-json", "--approval-mode", "yolo"]
        argv += ["--skip-trust", f"--model={task.model}"]
        files = {_SETTINGS_FILE: json.dumps(_settings(task)), _PERSONA_FILE: task.persona or ""}
        stdio = [server for server in task.mcps if server.type == "stdio"]
        files |= {_starter_file(server): _starter(server, task) for server in stdio}
        script = (
            f"mkdir -p ~/.gemini && ln -sf {_SETTINGS_FILE} ~/.gemini/settings.json && "
            f"cat {_PERSONA_FILE} >> ~/.gemini/GEMINI.md && exec {shlex.join(argv)}"
        )
        env = {
            "GEMINI_API_KEY": task.gateway_key,
            "GOOGLE_GEMINI_BASE_URL": task.gateway_url,
            "GEMINI_CLI_NO_RELAUNCH": "true",  # It saves a second Node.
        }
        return Launch(script, not_a_slash_command(task.prompt), env, files)

    def transcript(self, servers: list[str]) -> Transcript:
        return _Transcript(servers)


def _settings(task: Task) -> dict[str, Any]:
    return {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "tools": {"exclude": [] if task.web_tools else ["google_web_search", "web_fetch"]},
        "mcpServers": {server.name: _server(server, task) for server in task.mcps},
    }


def _server(server: McpServer, task: Task) -> dict[str, Any]:
    timeout = {"timeout": int(task.mcp_timeout * 1000)}
    if server.type == "http":
        # It expands `$NAME` in every setting, and in a header a second time.
        headers = {name: _escaped(value, r"\$") for name, value in server.headers.items()}
        return {**timeout, "httpUrl": _escaped(server.url, "$"), "headers": headers}
    # Other harnesses pass their whole environment on; this one drops what looks secret.
    inherited = {name: f"${{{name}}}" for name, value in task.env.items() if "$" not in value}
    return {**timeout, "command": "/bin/sh", "args": [_starter_file(server)], "env": inherited}


def _escaped(text: str, dollar: str) -> str:
    """It has no escape for `$`, but it leaves the default of an unset variable alone."""
    return text.replace("$", f"${{LIGHTSAGE_UNSET:-{dollar}}}")


def _starter_file(server: McpServer) -> str:
    return f"{PRIVATE}/mcp-{server.name}.sh"


def _starter(server: McpServer, task: Task) -> str:
    """In its settings, a value would lose its `$`, and PYTHONPATH and its like be left out."""
    env = {name: value for name, value in task.env.items() if "$" in value} | server.env
    pairs = {name: f"{name}={value}" for name, value in env.items()}
    exports = [shlex.join(["export", pairs.pop(name)]) for name in env if name.isidentifier()]
    start = stdio_command(server)
    others = ["/usr/bin/env", *pairs.values()] if pairs else []
    argv = ["exec", *others, start["command"], *start["args"]]
    return "\n".join([*exports, shlex.join(argv)])


class _Transcript(Transcript):
    def __init__(self, servers: list[str]) -> None:
        super().__init__(servers)
        self._said: list[str] = []
        self._has_acted = False
        self._commands: set[str] = set()

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        kind = line["type"]
        if kind == "message" and line["role"] == "assistant":
            event = Event(type="message", message=line["content"], data={"piece": True})
            self._said.append(event.message)
            yield event
        elif kind == "tool_use":
            self._said.clear()
            name = self.tool_name(line["tool_name"], "mcp_")
            if name == "run_shell_command":
                self._commands.add(line["tool_id"])
            yield tool_call(line["tool_id"], name, line["parameters"])
        elif kind == "tool_result":
            self._has_acted = True
            output = line.get("output") or (line.get("error") or {}).get("message")
            # It calls a command a success whatever its exit code.
            otherwise = None if line["tool_id"] in self._commands else False
            failed = line["status"] != "success" or otherwise
            yield tool_result(line["tool_id"], output, is_error=failed)
        elif kind == "error":
            yield Event(type="error", message=line["message"])
        elif kind == "result":
            self.finished = True
            self.error = None if line["status"] == "success" else str(line["error"]["message"])

    def close(self) -> None:
        self.answer = "".join(self._said) or None

    def read_stderr(self, text: str) -> None:
        # It says the same of a server that breaks later, which may be the agent's doing.
        if "MCP issues detected" in text and not self._has_acted:
            self.mcp_fault = " or ".join(self.servers)  # It does not say which.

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
        return {**timeout, "httpUrl": server.url, "headers": server.headers}
    # Other harnesses pass their whole environment on; this one drops what looks secret.
    inherited = {name: f"${{{name}}}" for name in task.env_names}
    return {**timeout, **stdio_command(server), "env": inherited | server.env}


class _Transcript(Transcript):
    def __init__(self, servers: list[str]) -> None:
        super().__init__(servers)
        self._said: list[str] = []

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        kind = line["type"]
        if kind == "message" and line["role"] == "assistant":
            event = Event(type="message", message=line["content"], data={"piece": True})
            self._said.append(event.message)
            yield event
        elif kind == "tool_use":
            self._said.clear()
            name = self.tool_name(line["tool_name"], "mcp_")
            yield tool_call(line["tool_id"], name, line["parameters"])
        elif kind == "tool_result":
            output = line.get("output") or (line.get("error") or {}).get("message")
            yield tool_result(line["tool_id"], output, is_error=line["status"] != "success")
        elif kind == "error":
            yield Event(type="error", message=line["message"])
        elif kind == "result":
            self.finished = True
            self.error = None if line["status"] == "success" else str(line["error"]["message"])

    def close(self) -> None:
        self.answer = "".join(self._said) or None

    def read_stderr(self, text: str) -> None:
        if "MCP issues detected" in text:
            self.mcp_fault = " or ".join(self.servers)  # It does not say which.

"""OpenCode. Its model is PROVIDER/MODEL."""

import json
import re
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
    stdio_command,
    tool_call,
    tool_result,
)
from lightsage.core.errors import LightsageError, suggest
from lightsage.models.event import Event
from lightsage.models.mcp import McpServer
from lightsage.providers.catalog import AGENT_SERVER, ANTHROPIC, PROVIDERS, Provider, model_id
from lightsage.sandbox import PRIVATE

_CONFIG_FILE = f"{PRIVATE}/opencode.json"
_PERSONA_FILE = f"{PRIVATE}/persona.md"
_PROVIDERS = PROVIDERS | {AGENT_SERVER.name: AGENT_SERVER}
# What its clients leave off a path, and the gateway expects.
_VERSIONS = {"anthropic": "/v1", "google": "/v1beta"}
_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")


class OpenCode(Harness):
    name = "opencode"
    title = "OpenCode"
    example = "opencode:anthropic/claude-opus-4-8"
    version = "1.19.6"
    npm_name = "opencode-ai"
    provider = ANTHROPIC
    reserved = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT")
    needs_ripgrep = True  # For its search and skill tools. It would download one in each attempt.
    executable = "bin/opencode"

    @property
    def providers(self) -> list[Provider]:
        return list(_PROVIDERS.values())

    def route(self, model: str) -> tuple[Provider, str]:
        name, _, own = model.partition("/")
        if not own or name not in _PROVIDERS:
            remedy = suggest(name, (f"{known}/MODEL" for known in _PROVIDERS))
            raise LightsageError("unknown_agent", "--agent: OpenCode needs PROVIDER/MODEL.", remedy)
        return _PROVIDERS[name], own if name == AGENT_SERVER.name else model_id(own)

    def package(self, platform: Platform) -> Package:
        return Package(f"opencode-linux-{platform.cpu}{'-musl' * platform.musl}@{self.version}")

    def launch(self, task: Task) -> Launch:
        assert task.provider
        # With no title it asks another model for one. Only its log tells of a dead MCP server.
        argv = [*self.command, "run", "--format", "json", "--auto", "--title", "Task"]
        argv += [
            "--print-logs",
            "--log-level",
            "WARN",
            f"--model={task.provider.name}/{task.model}",
        ]
        files = {_CONFIG_FILE: json.dumps(_config(task, task.provider))}
        files |= {_PERSONA_FILE: task.persona} if task.persona else {}
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _OFF} | {"OPENCODE_CONFIG": _CONFIG_FILE}
        return Launch(
            f'PATH="$PATH:{self.folder}" exec {shlex.join(argv)}', task.prompt, env, files
        )

    def transcript(self, servers: list[str]) -> Transcript:
        return _Transcript(servers)


def _config(task: Task, provider: Provider) -> dict[str, Any]:
    url = task.gateway_url + _VERSIONS.get(provider.name, "")
    own = {"npm": "@ai-sdk/openai-compatible"} if provider is AGENT_SERVER else {}
    # Unless it is declared, a model outside its catalogue is never asked.
    entry = {**own, "options": {"baseURL": url, "apiKey": task.gateway_key}}
    return {
        "share": "disabled",
        "autoupdate": False,
        "snapshot": False,
        "enabled_providers": [provider.name],
        "provider": {provider.name: {**entry, "models": {task.model: {}}}},
        "instructions": [_PERSONA_FILE] if task.persona else [],
        "mcp": {server.name: _server(server, task) for server in task.mcps},
    }


def _server(server: McpServer, task: Task) -> dict[str, Any]:
    timeout = {"timeout": int(task.mcp_timeout * 1000)}
    if server.type == "http":
        return {
            **timeout,
            "type": "remote",
            "url": server.url,
            "headers": server.headers,
            "oauth": False,
        }
    start = stdio_command(server)
    command = [start["command"], *start["args"]]
    return {**timeout, "type": "local", "command": command, "environment": server.env}


class _Transcript(Transcript):
    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        kind, part = line["type"], line.get("part", {})
        if kind == "text":
            event = Event(type="message", message=part["text"])
            self.answer = event.message
            yield event
        elif kind == "reasoning":
            yield Event(type="reasoning", message=part["text"])
        elif kind == "tool_use":  # It tells of a call only once that has ended.
            state = part["state"]
            code = (state.get("metadata") or {}).get("exit")
            yield tool_call(part["callID"], self.tool_name(part["tool"]), state["input"])
            failed = state["status"] == "error" or bool(code)
            output = state.get("output") or state.get("error")
            yield tool_result(part["callID"], output, is_error=failed, exit_code=code)
        elif kind in ("step_start", "step_finish"):
            self.finished = part.get("reason") == "stop"
        elif kind == "error":
            error = line["error"]
            self.error = str(error.get("data", {}).get("message") or error.get("name"))
            yield Event(type="error", message=self.error)

    def read_stderr(self, text: str) -> None:
        lines = " ".join(line for line in text.splitlines() if "server unavailable" in line)
        if down := [
            name for name in self.servers if re.search(rf"={re.escape(name)}(?![\w-])", lines)
        ]:
            self.mcp_fault = ", ".join(down)

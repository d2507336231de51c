"""OpenAI's Codex."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

import tomli_w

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
from lightsage.core.text import one_line
from lightsage.models.event import Event
from lightsage.models.mcp import McpServer
from lightsage.providers.catalog import OPENAI
from lightsage.sandbox import PRIVATE

_CONFIG_FILE = f"{PRIVATE}/codex.toml"
_TARGETS = {"x64": "x86_64", "arm64": "aarch64"}


class Codex(Harness):
    name = "codex"
    title = "Codex"
    example = "codex:gpt-5-4"
    version = "0.182.0"
    npm_name = "@openai/codex"
    provider = OPENAI
    reserved = ("CODEX_API_KEY", "CODEX_HOME")
    executable = "bin/codex"

    def package(self, platform: Platform) -> Package:
        return Package(
            f"@openai/codex@{self.version}-linux-{platform.cpu}",
            f"vendor/{_TARGETS[platform.cpu]}-unknown-linux-musl",
        )

    def launch(self, task: Task) -> Launch:
        argv = [*self.command, "exec", "--json", "--skip-git-repo-check"]
        # Its own sandbox cannot start inside a container.
        argv += ["--dangerously-bypass-approvals-and-sandbox", f"--model={task.model}", "-"]
        script = (
            'export CODEX_HOME="$HOME/.codex" && mkdir -p "$CODEX_HOME" && '
            f'ln -sf {_CONFIG_FILE} "$CODEX_HOME/config.toml" && exec {shlex.join(argv)}'
        )
        files = {_CONFIG_FILE: tomli_w.dumps(_config(task))}
        return Launch(script, task.prompt, {"CODEX_API_KEY": task.gateway_key}, files)

    def transcript(self, servers: list[str]) -> Transcript:
        return _Transcript(servers)


def _config(task: Task) -> dict[str, Any]:
    # A provider of our own speaks plain HTTP; the built-in one tries a WebSocket first.
    gateway = {
        "name": "lightsage",
        "base_url": task.gateway_url,
        "env_key": "CODEX_API_KEY",
        "wire_api": "responses",
    }
    return {
        "model_provider": "lightsage",
        "model_providers": {"lightsage": gateway},
        "check_for_update_on_startup": False,
        "allow_login_shell": False,  # Debian's profile would drop the image's PATH.
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "shell_environment_policy": {"exclude": ["CODEX_API_KEY"]},
        "features": {
            "plugins": False,
            "apps": False,
            "omit_skill_descriptions": False,  # The other harnesses show them.
            "unbounded_connection_retries": False,
            "shell_snapshot": False,  # It would write the environment to disk.
        },
        "mcp_servers": {server.name: _server(server, task) for server in task.mcps},
        **({} if task.web_tools else {"web_search": "disabled"}),
        **({"developer_instructions": task.persona} if task.persona else {}),
    }


def _server(server: McpServer, task: Task) -> dict[str, Any]:
    # Unless it is required, Codex silently starts without a slow or broken server.
    common = {"required": True, "startup_timeout_sec": task.mcp_timeout}
    common["tool_timeout_sec"] = task.mcp_timeout  # Or it gives up sooner than the others.
    if server.type == "http":
        return {**common, "url": server.url, "http_headers": server.headers}
    # Other harnesses pass their whole environment on; Codex passes only what is named.
    return {**common, **stdio_command(server), "env": server.env, "env_vars": [*task.env]}


class _Transcript(Transcript):
    def __init__(self, servers: list[str]) -> None:
        super().__init__(servers)
        self._begun: set[str] = set()

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        kind = line["type"]
        if kind in ("item.started", "item.completed"):
            yield from self._item(line["item"], done=kind == "item.completed")
        elif kind == "error":
            # Also printed for a reconnect; only `turn.failed` is a failure.
            yield Event(type="error", message=line["message"])
        elif kind in ("turn.completed", "turn.failed"):
            self.finished = True
            self.error = str(line["error"]["message"]) if kind == "turn.failed" else None

    def read_stderr(self, text: str) -> None:
        if match := re.search(r"required MCP servers? failed to initialize: (.+)", text):
            self.mcp_fault = one_line(match[1], 300)

    def _item(self, item: dict[str, Any], *, done: bool) -> Iterator[Event]:
        kind = item["type"]
        if kind not in ("agent_message", "reasoning", "error"):
            if item["id"] not in self._begun and (done or kind != "web_search"):
                self._begun.add(item["id"])
                yield tool_call(item["id"], *_call(item))
            if done:
                yield _result(item)
        elif done and kind == "agent_message":
            event = Event(type="message", message=item["text"])
            self.answer = event.message
            yield event
        elif done:
            text = item.get("text") or item.get("message") or ""
            is_notice = kind == "error" and text.startswith("Model metadata for ")
            yield Event(type=kind, message=text, data={"notice": True} if is_notice else {})


def _call(item: dict[str, Any]) -> tuple[str, Any]:
    if item["type"] == "command_execution":
        return "shell", {"command": item["command"]}
    if item["type"] == "mcp_tool_call":
        return f"mcp__{item['server']}__{item['tool']}", item["arguments"]
    tool = "apply_patch" if item["type"] == "file_change" else item.get("tool", item["type"])
    return tool, {key: value for key, value in item.items() if key not in ("id", "type", "status")}


def _result(item: dict[str, Any]) -> Event:
    content = item.get("aggregated_output")
    if error := item.get("error"):
        content = error["message"]
    elif result := item.get("result"):
        content = result.get("content") or json.dumps(result.get("structured_content"))
    failed = item.get("status") in ("failed", "declined")
    return tool_result(item["id"], content, is_error=failed, exit_code=item.get("exit_code"))

"""Anthropic's Claude Code."""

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
    mcp_json,
    not_a_slash_command,
    tool_call,
    tool_result,
)
from lightsage.models.event import Event
from lightsage.providers.catalog import ANTHROPIC
from lightsage.sandbox import PRIVATE

_MCP_FILE = f"{PRIVATE}/mcp.json"
_PERSONA_FILE = f"{PRIVATE}/persona.md"


class ClaudeCode(Harness):
    name = "claude-code"
    title = "Claude Code"
    example = "claude-code:claude-opus-4-8"
    version = "2.1.361"
    npm_name = "@anthropic-ai/claude-code"
    provider = ANTHROPIC
    reserved = (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_FOUNDRY",
        "CLAUDE_CODE_USE_VERTEX",
    )
    needs_bash = True
    executable = "claude"
    skills_folder = ".claude/skills"

    def package(self, platform: Platform) -> Package:
        build = f"linux-{platform.cpu}{'-musl' if platform.musl else ''}"
        return Package(f"@anthropic-ai/claude-code-{build}@{self.version}")

    def launch(self, task: Task) -> Launch:
        argv = [*self.command, "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--dangerously-skip-permissions", f"--model={task.model}"]
        argv += ["--mcp-config", _MCP_FILE, "--strict-mcp-config"]
        if not task.web_tools:  # WebFetch stays: it runs in the sandbox, once it need not ask.
            argv += ["--disallowedTools=WebSearch", '--settings={"skipWebFetchPreflight":true}']
        files = {_MCP_FILE: mcp_json(task.mcps)}
        if task.persona:
            argv += ["--append-system-prompt-file", _PERSONA_FILE]
            files[_PERSONA_FILE] = task.persona
        env = {
            "ANTHROPIC_API_KEY": task.gateway_key,
            "ANTHROPIC_BASE_URL": task.gateway_url,
            "IS_SANDBOX": "1",  # Or it refuses to run as root.
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "MCP_TIMEOUT": str(int(task.mcp_timeout * 1000)),
        }
        return Launch(f"exec {shlex.join(argv)}", not_a_slash_command(task.prompt), env, files)

    def transcript(self, servers: list[str]) -> Transcript:
        return _Transcript(servers)


class _Transcript(Transcript):
    def __init__(self, servers: list[str]) -> None:
        super().__init__(servers)
        self._shell_calls: set[str] = set()

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        kind = line["type"]
        if kind in ("assistant", "user"):
            self.finished = False  # A subagent's report starts another stretch.
            parent = line.get("parent_tool_use_id")
            content = line["message"]["content"]
            for block in [] if isinstance(content, str) else content:
                if event := self._block(block, line):
                    event.data.update({"parent_tool_call_id": parent} if parent else {})
                    yield event
        elif kind == "result":
            self.finished = True
            # An API failure has the subtype "success" too.
            text = line.get("result")
            self.error = str(text or line.get("subtype")) if line.get("is_error") else None
            if not self.error and isinstance(text, str):
                self.answer = text
        elif line.get("subtype") == "init":
            self._check_servers(line.get("mcp_servers", []))
        elif line.get("subtype") == "api_retry":
            cause = f"{line.get('error')} ({line.get('error_status')})"
            yield Event(type="error", message=f"Retrying the model after {cause}")

    def _check_servers(self, servers: list[dict[str, Any]]) -> None:
        if self.answer is not None or self._shell_calls:
            return  # A later stretch: by now a dead server may be the agent's doing.
        if down := [f"{s['name']} ({s['status']})" for s in servers if s["status"] != "connected"]:
            self.mcp_fault = ", ".join(down)

    def _block(self, block: dict[str, Any], line: dict[str, Any]) -> Event | None:
        kind = block["type"]
        if kind == "text" and line["type"] == "assistant":
            if line["message"].get("model") == "<synthetic>":
                return Event(type="error", message=block["text"])
            event = Event(type="message", message=block["text"])
            if not line.get("parent_tool_use_id"):
                self.answer = event.message
            return event
        if kind == "thinking" and block.get("thinking"):
            return Event(type="reasoning", message=block["thinking"])
        if kind == "tool_use":
            if block["name"] == "Bash" and not block["input"].get("run_in_background"):
                self._shell_calls.add(block["id"])
            return tool_call(block["id"], block["name"], block["input"])
        if kind == "tool_result":
            failed = bool(block.get("is_error"))
            event = tool_result(block["tool_use_id"], block.get("content"), is_error=failed)
            if isinstance(detail := line.get("tool_use_result"), dict) and "url" in detail:
                event.data["http_status"] = detail.get("code")
            if block["tool_use_id"] in self._shell_calls:
                event.data["exit_code"] = _exit_code(event, line.get("tool_use_result"))
            return event
        return None


def _exit_code(result: Event, detail: Any) -> int | None:
    if result.data["is_error"]:
        match = re.match(r"Exit code (\d{1,3})\b", result.message)
        return int(match[1]) if match else None
    # No error is also how it reports grep's exit 1, and a command moved to the background.
    unknown = ("returnCodeInterpretation", "backgroundTaskId", "interrupted")
    return None if isinstance(detail, dict) and any(map(detail.get, unknown)) else 0

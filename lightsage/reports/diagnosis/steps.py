"""Reads a trace for the steps that went wrong, and whether the agent got past them."""

import re
from dataclasses import dataclass, field

from lightsage.core.commands import actions_in, unwrapped
from lightsage.core.text import excerpt, gist, one_line
from lightsage.judging.evidence import Events
from lightsage.models.event import Event
from lightsage.reports.diagnosis import signals
from lightsage.reports.diagnosis.signals import Signal, find_signal

SEARCHED = 8000
# A pipe or curl hides a failure's exit code. A long output is more likely a page about errors.
_SHORT = 1500
_URL = re.compile(r"https?://([^\s/\"'\\<>|;)`]{1,200})[^\s\"'\\<>|;)`?#]{0,500}")
_INSTALL = "an install"
_ASKS_FOR_HELP = re.compile(r"\s(?:(?:--help|help|--version)(?:\s|$)|-h\s*(?:$|[;&|]|2>))")


@dataclass
class Step:
    event_id: int | None
    call: str
    actions: list[str] = field(default_factory=list)
    """What it tried: tools, hosts, or programs with their subcommands."""
    url: str | None = None
    is_mcp: bool = False
    line: str = ""
    signal: Signal | None = None
    recovered: bool = False

    @property
    def target(self) -> str:
        """Of several programs, the one that its error names, or else all."""
        named = [action for action in self.actions if action.split()[0] in self.line]
        return ", ".join(dict.fromkeys(named[:1] or self.actions)) or "the product"

    @property
    def mended_by(self) -> list[str]:
        """The successes that show the agent got past it."""
        kind = self.signal.kind if self.signal else None
        if self.url and kind is not signals.NOT_FOUND:  # Another page of that host shows nothing.
            return [self.url]
        return self.actions + [_INSTALL] * (kind in (signals.PACKAGE, signals.PROGRAM))

    @property
    def successes(self) -> list[str]:
        if _ASKS_FOR_HELP.search(self.call):
            return []
        installs = any(
            action.endswith((" install", " add", " i", " pip")) for action in self.actions
        )
        return [*self.actions, *filter(None, [self.url]), *[_INSTALL] * installs]


def troubled_steps(events: Events) -> list[Step]:
    calls: dict[str | None, Step] = {}
    troubled: list[Step] = []
    waiting: dict[str, list[Step]] = {}
    # Of a `command:` agent, what it printed is all that there is to go by.
    printed, has_tools = None, False
    for event_id, event in events:
        if event.type == "tool_call":
            calls[event.tool_call_id], has_tools = _step(event_id, event), True
        elif event.type == "host_refused":
            signal = Signal(signals.REFUSED, event.message, event.message)
            troubled.append(Step(event_id, "A connection", line=event.message, signal=signal))
        elif event.type in ("message", "stderr") and not has_tools:
            printed = printed or _printed(event_id, event)
        elif event.type == "tool_result" and (step := calls.pop(event.tool_call_id, None)):
            if _went_wrong(step, event):
                troubled.append(step)
                for action in step.mended_by:
                    waiting.setdefault(action, []).append(step)
            else:
                for earlier in (s for action in step.successes for s in waiting.pop(action, ())):
                    earlier.recovered = True
    return [*troubled, printed] if printed and not has_tools else troubled


def _step(event_id: int, call: Event) -> Step:
    tool, given = str(call.data.get("tool")), call.data.get("input")
    command = given.get("command") if isinstance(given, dict) else None
    if tool.startswith("mcp__"):
        name = tool[5:].replace("__", "/", 1)
        return Step(event_id, one_line(call.message, 300), [name], is_mcp=True)
    text = unwrapped(command[:SEARCHED]) if isinstance(command, str) else call.message[:SEARCHED]
    step = Step(event_id, one_line(text, 300), actions_in(text) if isinstance(command, str) else [])
    fetches = "fetch" in tool.lower() or any(a.startswith(("curl", "wget")) for a in step.actions)
    if fetches and (url := _URL.search(text)):
        step.url, step.actions = url[0], [url[1]]
    return step


def _went_wrong(step: Step, result: Event) -> bool:
    output, status = excerpt(result.message, SEARCHED), result.data.get("http_status")
    code = result.data.get("exit_code")
    failed = bool(result.data.get("is_error") or code)
    if isinstance(status, int) and status >= 400:
        output, failed = f"HTTP {status}\n{output}", True
    elif step.url and not failed and output.startswith("HTTP/"):
        output = output.partition("\n")[0]
    hidden = (step.url or re.search(r"[|;]", step.call) or code is None) and step.successes
    if failed or (hidden and len(output) <= _SHORT):
        step.signal = find_signal(output)
    step.line = step.signal.line if step.signal else gist(output)
    if step.is_mcp and not failed:  # What a tool returns may be a page about errors.
        return False
    if step.is_mcp and not (step.signal and step.signal.kind is signals.AUTH):
        step.signal = Signal(signals.MCP, None, step.line)
    # Looking for a file that is not there is how agents look around.
    return bool(step.actions and (failed or step.signal))


def _printed(event_id: int, event: Event) -> Step | None:
    if not (signal := find_signal(event.message)):
        return None
    step = Step(event_id, "The agent's output", line=signal.line, signal=signal)
    if url := _URL.search(signal.line):
        step.url, step.actions = url[0], [url[1]]
    return step

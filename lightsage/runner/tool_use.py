"""What an agent's tool calls show that it used: skills, MCP tools and web pages."""

import re

from lightsage.models.event import Event
from lightsage.models.result import Fetched, Result

_MOST = 200
_SKILL_TOOLS = ("Skill", "skill", "activate_skill")
_FETCH_TOOLS = ("WebFetch", "webfetch", "web_fetch")
# Some harnesses load a skill with a tool, and others read its file.
_SKILL_FILE = re.compile(r"\.(?:agents|claude)/skills/(\w[\w.-]{0,63})/")
_DOWNLOADER = re.compile(r"\b(?:curl|wget)\s")
_URL = re.compile(r"https?://[^\s\"'\\<>|;)`]{1,2000}")
# A page's own text may speak of statuses too, so only a failed call is searched loosely.
_STATUS = re.compile(r"(?m)^(?:< | +)?HTTP/[\d.]+ ([1-5]\d\d)\b[^\n]*\n(?:< | +)?[\w-]+: ")
_FAILURE = re.compile(r"(?i)(?:returned error:|status code:?|ERROR|HTTP) ([45]\d\d)\b")


class ToolUse:
    """It gets each event once that is masked."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._fetching: dict[str | None, Fetched] = {}

    def note(self, event: Event) -> None:
        if event.type == "tool_call":
            self._call(event)
        elif event.type == "tool_result" and (page := self._fetching.pop(event.tool_call_id, None)):
            shown = _STATUS.findall(event.message[:4000])  # After redirects, the last one counts.
            shown = shown or (
                _FAILURE.findall(event.message[:4000]) if event.data["is_error"] else []
            )
            stated = event.data.get("http_status")
            page.status = stated if isinstance(stated, int) else int(shown[-1]) if shown else None

    def _call(self, call: Event) -> None:
        result, tool, given = self._result, str(call.data["tool"]), call.data["input"]
        result.tool_calls = (result.tool_calls or 0) + 1
        skills = _SKILL_FILE.findall(call.message)
        if tool in _SKILL_TOOLS and isinstance(given, dict):
            skills.append(str(given.get("skill") or given.get("name"))[:100])
        tools = [tool[5:205].replace("__", "/", 1)] if tool.startswith("mcp__") else []
        for used, names in ((result.skills_used, skills), (result.mcp_tools_used, tools)):
            used[:] = list(dict.fromkeys(used + names))[:_MOST]
        is_command = isinstance(given, dict) and "command" in given
        if tool in _FETCH_TOOLS or (is_command and _DOWNLOADER.search(call.message)):
            pages = [Fetched(url=url) for url in dict.fromkeys(_URL.findall(call.message))]
            result.fetched_urls += pages[: _MOST - len(result.fetched_urls)]
            if len(pages) == 1:  # With more, the output cannot say whose status it shows.
                self._fetching[call.tool_call_id] = pages[0]

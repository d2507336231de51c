"""Reads a running agent's stdout and stderr into the trace."""

import json
import re

from lightsage.agents.base import Transcript
from lightsage.core.text import excerpt
from lightsage.models.event import Event
from lightsage.models.result import Result
from lightsage.runner.recorder import Recorder, TextTrace

# Kept from each end of stdout and of stderr. With the diffs, that is an attempt's 32 MB.
KEEP = (12 * 2**20, 3 * 2**20)
_ANSWER = 2**20
_CATCH_UP_SECONDS = 0.02
_MOST_USED = 200
_SKILL_FILE = re.compile(r"\.(?:agents|claude)/skills/(\w[\w.-]{0,63})/")
_JSON_LINE = re.compile(rb"^\{.*\n", re.MULTILINE)


class AgentOutput:
    def __init__(self, recorder: Recorder, transcript: Transcript | None) -> None:
        self._recorder = recorder
        self._transcript = transcript
        self._line = bytearray()
        # What a harness prints between its events is noise, like its stderr.
        self._stdout = TextTrace(recorder, "stderr" if transcript else "message", _ANSWER)
        self._stderr = TextTrace(recorder, "stderr", 16 * 2**10)
        self._waited = 0.0
        self.stderr = ""

    def feed(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr.feed(data)
        elif not self._transcript:
            self._stdout.feed(data)
        elif end := data.rfind(b"\n") + 1:
            lines, self._line = self._line + data[:end], bytearray(data[end:])
            self._read_lines(lines)
        else:
            self._line += data

    def tick(self, seconds: float) -> None:
        """Masking holds text back, and a monitor should not wait for the next write to see it."""
        self._waited += seconds
        if self._waited > _CATCH_UP_SECONDS:
            self._waited = 0
            self._stdout.catch_up()
            self._stderr.catch_up()
        self._recorder.tick()

    def cut(self, fd: int, count: int) -> None:
        if fd == 1:
            self._as_text(self._line, 0, len(self._line))
            self._line.clear()
        (self._stdout if fd == 1 else self._stderr).cut(count)

    def close(self) -> str | None:
        """Returns the agent's answer."""
        if self._line:
            self.feed(1, b"\n")
        stdout, self.stderr = self._stdout.close(), self._stderr.close()
        if not (transcript := self._transcript):
            return stdout
        transcript.read_stderr(self.stderr)
        return transcript.answer and excerpt(self._recorder.masker.text(transcript.answer), _ANSWER)

    def _read_lines(self, lines: bytearray) -> None:
        assert self._transcript
        position = 0
        for match in _JSON_LINE.finditer(lines):
            try:
                events = list(self._transcript.read(json.loads(match[0].decode(errors="replace"))))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                continue  # Not one of the harness's events, so it stays as text.
            self._as_text(lines, position, match.start())
            position = match.end()
            for event in events:
                self._recorder.event(event)
                if event.type == "tool_call":
                    _note_use(event, self._recorder.result)
        self._as_text(lines, position, len(lines))

    def _as_text(self, data: bytearray, start: int, end: int) -> None:
        for offset in range(start, end, 2**18):
            self._stdout.feed(bytes(data[offset : min(offset + 2**18, end)]))


def _note_use(call: Event, result: Result) -> None:
    """Some harnesses load a skill with a tool, and others read its file."""
    tool, given = str(call.data["tool"]), call.data["input"]
    skills = _SKILL_FILE.findall(call.message)
    if tool == "Skill" and isinstance(given, dict):
        skills.append(str(given.get("skill"))[:100])
    tools = [tool[5:205].replace("__", "/", 1)] if tool.startswith("mcp__") else []
    for used, names in ((result.skills_used, skills), (result.mcp_tools_used, tools)):
        used[:] = list(dict.fromkeys(used + names))[:_MOST_USED]

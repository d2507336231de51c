"""Reads a running agent's stdout and stderr into the trace."""

import json
import re

from lightsage.agents.base import Transcript
from lightsage.core.text import excerpt
from lightsage.runner.recorder import Recorder, TextTrace
from lightsage.runner.tool_use import ToolUse

# Kept from each end of stdout and of stderr: 32 MB. What one leaves unused goes to the other.
KEEP = (12 * 2**20, 4 * 2**20)
_ANSWER = 2**20
_CATCH_UP_SECONDS = 0.02
_STDERR_START = 64 * 2**10
_JSON_LINE = re.compile(rb"^\{.*\n", re.MULTILINE)


class AgentOutput:
    def __init__(self, recorder: Recorder, transcript: Transcript | None) -> None:
        self._recorder = recorder
        self._transcript = transcript
        self._line = bytearray()
        # What a harness prints between its events is noise, like its stderr.
        self._stdout = TextTrace(recorder, "stderr" if transcript else "message", _ANSWER)
        self._stderr = TextTrace(recorder, "stderr", 16 * 2**10)
        self._speech = TextTrace(recorder, "message", 2)
        self._use = ToolUse(recorder.result)
        recorder.result.tool_calls = 0 if transcript else None
        self._stderr_start = b""
        self._waited = 0.0
        self.stderr = ""

    def feed(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr.feed(data)
            if self._transcript and len(self._stderr_start) < _STDERR_START:
                self._stderr_start += data[:_STDERR_START]
                self._transcript.read_stderr(self._stderr_start.decode(errors="replace"))
        elif not self._transcript:
            self._stdout.feed(data)
        elif end := data.rfind(b"\n") + 1:
            self._line += data[:end]
            lines, self._line = self._line, bytearray(data[end:])
            self._read_lines(lines)
        else:
            self._line += data

    def tick(self, seconds: float) -> None:
        """Masking holds text back, and a monitor should not wait for the next write to see it."""
        self._waited += seconds
        if self._waited > _CATCH_UP_SECONDS:
            self._waited = 0
            for text in (self._stdout, self._stderr, self._speech):
                text.catch_up()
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
        self._speech.close()
        transcript.close()
        return transcript.answer and excerpt(self._recorder.masker.text(transcript.answer), _ANSWER)

    def _read_lines(self, lines: bytearray) -> None:
        assert self._transcript
        position = 0
        for match in _JSON_LINE.finditer(lines):
            try:
                events = list(self._transcript.read(json.loads(match[0].decode(errors="replace"))))
            except ValueError, LookupError, TypeError, AttributeError, RecursionError:
                continue  # Not one of the harness's events, so it stays as text.
            self._as_text(lines, position, match.start())
            position = match.end()
            for event in events:
                if "piece" in event.data:  # A secret may be split over two of them.
                    self._speech.feed(event.message.encode(errors="replace"))
                    continue
                self._speech.close()
                self._recorder.event(event)
                self._use.note(event)
        self._as_text(lines, position, len(lines))

    def _as_text(self, data: bytearray, start: int, end: int) -> None:
        for offset in range(start, end, 2**18):
            self._stdout.feed(bytes(data[offset : min(offset + 2**18, end)]))

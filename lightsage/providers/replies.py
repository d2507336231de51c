"""Reads a model's reply as it passes through the gateway: did it finish, and at what size?"""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from lightsage.core.text import one_line

_MAX_LINE = 32 * 2**20
# No reply is this large, and sums of larger figures would not fit the store.
_MAX_TOKENS = 2**40
_DETAILS = ("input_tokens_details", "prompt_tokens_details", "cache_creation", "server_tool_use")
_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|billing_(?:error|hard_limit|not_active)|credit balance is too low"
    r"|credit_balance_exhausted|spend_limit_(?:exceeded|reached)|usage_limit_exceeded"
    r"|specified (?:workspace )?API usage limits"
    r'|"quotaId":\s*"\w*PerDay'  # Google's, although it comes with a `retryDelay` of seconds.
)
_CONTEXT_OVERFLOW = re.compile(
    r"prompt is too long|context[_ ](?:length|limit|size|window)"
    "|exceeds the maximum number of tokens",
    re.IGNORECASE,
)


class Tokens(NamedTuple):
    input: int
    """With those read from the cache, and those written to it."""
    cached: int
    cache_written: int
    output: int
    """With reasoning."""
    written_for_an_hour: int = 0
    """The dearer part of `cache_written`."""
    searches: int = 0


Terms = Mapping[str, str]
"""How a reply says that it was served: its `speed`, `service_tier` and `inference_geo`."""


def is_out_of_credit(body: str) -> bool:
    return bool(_OUT_OF_CREDIT.search(body))


def is_context_overflow(message: str) -> bool:
    return bool(_CONTEXT_OVERFLOW.search(message))


def block_reason(reply: dict[str, Any]) -> str:
    """Google refuses a prompt with a 200 that has no candidates."""
    feedback = reply.get("promptFeedback")
    reason = feedback.get("blockReason") if isinstance(feedback, dict) else None
    return reason if isinstance(reason, str) else ""


def error_message(body: str) -> str:
    """The sentence inside a provider's error, or else the body's start."""
    try:
        message = str(json.loads(body)["error"]["message"])
    except ValueError, LookupError, TypeError, RecursionError:
        message = body
    return one_line(message, 300).encode(errors="replace").decode()  # Half a surrogate pair.


class Reply:
    """A 200 proves nothing: a stream can end early, or carry an error."""

    def __init__(self, *, streamed: bool) -> None:
        self.streamed = streamed
        self._buffer = bytearray()
        self._counts: dict[str, int] = {}
        self._has_reason = False
        self.finished = False
        self.out_of_credit = False
        self.error: str | None = None
        self.terms: dict[str, str] = {}

    def feed(self, data: bytes) -> None:
        self._buffer += data
        if self.streamed and b"\n" in data:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self.finished |= line[5:].strip() == b"[DONE]" and self.error is None
                    self._read(line[5:])
        if len(self._buffer) > _MAX_LINE:
            self._buffer.clear()

    def close(self) -> None:
        if self.streamed:
            self.feed(b"\n")
            self.finished |= self._has_reason and self.error is None  # Some send no [DONE].
        else:
            body = self._read(self._buffer)
            # A proxy may answer 200 with JSON of its own.
            is_reply = body.get("type") == "message" or any(
                isinstance(body.get(key), list) for key in ("output", "choices", "candidates")
            )
            self.finished = is_reply and self.error is None

    def _read(self, data: bytearray) -> dict[str, Any]:
        try:
            event = json.loads(data)
        except ValueError, RecursionError:
            return {}
        if isinstance(event, list) and event:  # Google's stream, when it is not server-sent events.
            event = event[-1]
        if not isinstance(event, dict):
            return {}
        if isinstance(choices := event.get("choices"), list):
            self._has_reason |= any(isinstance(c, dict) and c.get("finish_reason") for c in choices)
        inner = event.get("response") or event.get("message")
        inner = inner if isinstance(inner, dict) else {}
        kind = event.get("type")
        if kind in ("error", "response.failed") or event.get("error"):
            self._fail(event, inner.get("error", event))
        if reason := block_reason(event):
            self.error = error_message(f"it blocked the prompt ({reason})")
        self.finished |= kind in ("message_stop", "response.completed", "response.incomplete")
        if isinstance(candidates := event.get("candidates"), list):
            self.finished |= any(isinstance(c, dict) and "finishReason" in c for c in candidates)
        usage = event.get("usage") or event.get("usageMetadata") or inner.get("usage")
        if isinstance(usage, dict):
            self._count(usage)
            self._note_terms(usage, inner.get("service_tier") or event.get("service_tier"))
        return event

    def _fail(self, event: dict[str, Any], cause: Any) -> None:
        try:
            self.error = error_message(json.dumps({"error": cause, **event}))
            self.out_of_credit = is_out_of_credit(json.dumps(cause))
        except RecursionError:
            self.error = "an error that is nested too deeply to read"

    def _count(self, usage: dict[str, Any]) -> None:
        # Each figure is a running total, so a later one replaces an earlier one.
        for part in (usage, *map(usage.get, _DETAILS)):
            figures = part.items() if isinstance(part, dict) else ()
            self._counts |= {k: n for k, n in figures if type(n) is int and n < _MAX_TOKENS}

    def _note_terms(self, usage: dict[str, Any], tier: Any) -> None:
        # Not Anthropic's `usage.service_tier`: that is capacity, which is bought in advance.
        said = {name: usage.get(name) for name in ("speed", "inference_geo")}
        said["service_tier"] = tier or usage.get("serviceTier")
        self.terms |= {name: word for name, word in said.items() if isinstance(word, str)}

    @property
    def tokens(self) -> Tokens | None:
        if not (counts := self._counts):
            return None

        def count(*names: str) -> int:
            """The first that is there: a proxy may give two APIs' names for one figure."""
            return max(next((counts[name] for name in names if name in counts), 0), 0)

        cached = count("cached_tokens", "cachedContentTokenCount", "cache_read_input_tokens")
        written = count("cache_creation_input_tokens", "cache_write_tokens")
        total = count("prompt_tokens", "promptTokenCount", "input_tokens")
        total += count("toolUsePromptTokenCount")
        if "prompt_tokens" not in counts:  # Anthropic's input leaves out the cache.
            total += count("cache_read_input_tokens") + count("cache_creation_input_tokens")
        output = count("completion_tokens", "candidatesTokenCount", "output_tokens")
        total = max(total, cached + written)  # Or the rest of the input would cost less than 0.
        output += count("thoughtsTokenCount")
        for_an_hour = min(count("ephemeral_1h_input_tokens"), written)
        return Tokens(total, cached, written, output, for_an_hour, count("web_search_requests"))

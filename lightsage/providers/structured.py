"""Asks a model for one reply that follows a JSON schema."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from lightsage.providers.catalog import JUDGE_SERVER, Endpoint
from lightsage.providers.http import describe
from lightsage.providers.meter import Meter
from lightsage.providers.pace import exceeds_rate_limit, may_retry, retry_after
from lightsage.providers.replies import (
    Reply,
    block_reason,
    error_message,
    is_context_overflow,
    is_out_of_credit,
)
from lightsage.providers.truncation import PADDING, fills_a_context, was_cut

# Room for a model that thinks before it answers.
_MAX_TOKENS, _OWN_MAX_TOKENS = 16_000, 4096


@dataclass(frozen=True)
class Question:
    model: str
    system: str
    user: str
    schema: dict[str, Any]
    scale: int = 1
    """Multiplies the limit on the reply's tokens."""


class Answer(NamedTuple):
    text: str
    """The whole body where it holds no text to believe, as with a refusal."""
    stop: str
    """The provider's word for why it ended, unless it simply finished."""

    @property
    def is_cut(self) -> bool:
        return self.stop in ("max_tokens", "length")


class ProviderError(Exception):
    def __init__(
        self, message: str, *, passing: bool = False, too_long: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.passing = passing
        self.too_long = too_long
        self.retry_after = retry_after


def ask(client: httpx.Client, endpoint: Endpoint, question: Question, meter: Meter) -> Answer:
    build, read = _FORMATS[endpoint.provider.name]
    path, headers, body = build(question)
    if endpoint.provider is JUDGE_SERVER:
        # Hosted reasoning models refuse a temperature; a small local one needs both.
        body |= {"temperature": 0, "max_tokens": _OWN_MAX_TOKENS * question.scale}
    meter.budget.check()
    try:
        response = client.post(endpoint.url + path, headers=headers | endpoint.auth, json=body)
    except httpx.HTTPError as error:
        raise ProviderError(describe(error, endpoint.url), passing=True) from None
    if not response.is_success:
        raise _error(response)
    reply = Reply(streamed=False)
    reply.feed(response.content)
    reply.close()
    if reply.tokens or reply.finished:
        meter.charge(endpoint.provider, question.model, reply)
    if endpoint.provider is JUDGE_SERVER and reply.tokens:
        if fills_a_context(reply.tokens.input) and not question.user.endswith(PADDING):
            return ask(client, endpoint, replace(question, user=question.user + PADDING), meter)
        _check_read_whole(question, reply.tokens.input)
    stop, text = "", None
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        stop = _stop(document := response.json())
        text = None if stop in ("refusal", "schema_enforcement_failed") else read(document)
    if stop == "model_context_window_exceeded":
        raise ProviderError("its reply did not fit its context window", too_long=True)
    return Answer(text if text and isinstance(text, str) else response.text, stop)


def _check_read_whole(question: Question, counted: int) -> None:
    if was_cut(question.system + question.user, counted):
        raise ProviderError(
            f"its server read only {counted:,} tokens of the input, and dropped the rest. "
            "Give the server a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH).",
            too_long=True,
        )


def _error(response: httpx.Response) -> ProviderError:
    status, body = response.status_code, response.text
    message = f"HTTP {status}: {error_message(body)}"
    passing = status in (408, 409, 429) or status >= 500
    overflow = status in (400, 422) and is_context_overflow(message)
    return ProviderError(
        message,
        passing=passing and may_retry(response.headers, body) and not is_out_of_credit(body),
        too_long=status == 413 or overflow or exceeds_rate_limit(body),
        retry_after=retry_after(response.headers, body),
    )


def _stop(reply: Any) -> str:
    if reason := block_reason(reply):
        return f"{reason.lower()}: the prompt was blocked"
    first = (reply.get("choices") or reply.get("candidates") or [reply])[0]
    if (first.get("message") or {}).get("refusal"):
        return "refusal"
    said = first.get("stop_reason") if first is reply else first.get("finish_reason")
    said = said or first.get("finishReason")
    word = str(said or "").lower()
    return "" if word in ("stop", "end_turn") else word


_Request = tuple[str, dict[str, str], dict[str, Any]]


def _messages(question: Question) -> _Request:
    body = {
        "model": question.model,
        "max_tokens": _MAX_TOKENS * question.scale,
        "system": question.system,
        "messages": [{"role": "user", "content": question.user}],
        "output_config": {"format": {"type": "json_schema", "schema": question.schema}},
    }
    return "/v1/messages", {"anthropic-version": "2023-06-01"}, body


def _chat_completions(question: Question) -> _Request:
    schema = {"name": "verdicts", "strict": True, "schema": question.schema}
    body = {
        "model": question.model,
        "messages": [
            {"role": "system", "content": question.system},
            {"role": "user", "content": question.user},
        ],
        "response_format": {"type": "json_schema", "json_schema": schema},
    }
    return "/chat/completions", {}, body


def _generate_content(question: Question) -> _Request:
    config = {"responseMimeType": "application/json", "responseJsonSchema": question.schema}
    body = {
        "systemInstruction": {"parts": [{"text": question.system}]},
        "contents": [{"role": "user", "parts": [{"text": question.user}]}],
        "generationConfig": config,
    }
    return f"/v1beta/models/{quote(question.model, safe='')}:generateContent", {}, body


def _text_parts(parts: Any) -> str:
    return "".join(part.get("text", "") for part in parts if not part.get("thought"))


_FORMATS: dict[str, tuple[Callable[[Question], _Request], Callable[[Any], Any]]] = {
    "anthropic": (_messages, lambda reply: _text_parts(reply["content"])),
    "openai": (_chat_completions, lambda reply: reply["choices"][0]["message"]["content"]),
    "google": (
        _generate_content,
        lambda reply: _text_parts(reply["candidates"][0]["content"]["parts"]),
    ),
}

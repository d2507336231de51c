"""Asks a model for one reply that follows a JSON schema."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx

from lightsage.providers.catalog import JUDGE_SERVER, Endpoint
from lightsage.providers.http import describe
from lightsage.providers.meter import Meter
from lightsage.providers.pace import retry_after
from lightsage.providers.replies import Reply, error_message, is_context_overflow

# Room for a model that thinks before it answers.
_MAX_TOKENS = 16_000


@dataclass(frozen=True)
class Question:
    model: str
    system: str
    user: str
    schema: dict[str, Any]


class ProviderError(Exception):
    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.too_long = status == 413 or (status in (400, 422) and is_context_overflow(message))
        self.passing = status is None or status in (408, 409, 429) or status >= 500


def ask(client: httpx.Client, endpoint: Endpoint, question: Question, meter: Meter) -> str:
    """The reply's text, or the whole body where it holds none, as with a refusal."""
    build, read = _FORMATS[endpoint.provider.name]
    path, headers, body = build(question)
    if endpoint.provider is JUDGE_SERVER:
        # Hosted reasoning models refuse a temperature; a small local one needs both.
        body |= {"temperature": 0, "max_tokens": 4096}
    meter.budget.check()
    try:
        response = client.post(endpoint.url + path, headers=headers | endpoint.auth, json=body)
    except httpx.HTTPError as error:
        raise ProviderError(describe(error, endpoint.url)) from None
    if not response.is_success:
        raise ProviderError(
            f"HTTP {response.status_code}: {error_message(response.text)}",
            response.status_code,
            retry_after(response.headers),
        )
    reply = Reply(streamed=False)
    reply.feed(response.content)
    reply.close()
    if reply.tokens or reply.finished:
        meter.charge(endpoint.provider, question.model, reply.tokens)
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if (text := read(response.json())) and isinstance(text, str):
            return text
    return response.text


_Request = tuple[str, dict[str, str], dict[str, Any]]


def _messages(question: Question) -> _Request:
    body = {
        "model": question.model,
        "max_tokens": _MAX_TOKENS,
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

"""The gateway, as a process inside the sandbox meets it."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_model import Raw, Shell

from lightsage.providers.catalog import model_id
from lightsage.providers.ledger import Ledger, Trouble
from lightsage.providers.replies import Reply, Tokens
from lightsage.providers.stream_usage import UsageFilter
from tests.support.model import CLAUDE, CODEX


def test_only_model_requests_with_the_attempts_key_are_forwarded(lightsage, model):
    curl = "curl -s -o /dev/null -w '%{http_code} ' --path-as-is"
    key, url = '-H "x-api-key: $ANTHROPIC_API_KEY"', "$ANTHROPIC_BASE_URL"
    tries = [
        f"-d {{}} -H 'x-api-key: other' {url}/v1/messages",
        f"-d {{}} {key} {url}/v1/files",
        f"-d {{}} {key} {url}/v1/messages/../files",
        f"{key} {url}/v1/messages",
    ]
    model.steps = [Shell("; ".join(f"{curl} {words}" for words in tries))]
    assert lightsage.run(agent=CLAUDE).code == 0

    assert len(model.requests) == 2
    assert model.requests[1].tool_results[0].split() == ["401", "404", "404", "404"]


def test_error_inside_a_successful_stream_is_the_providers(lightsage, model):
    failure = {"code": "insufficient_quota", "message": "No quota left"}
    event = {"type": "response.failed", "response": {"error": failure}}
    model.steps = [Shell("true"), Raw(200, f"data: {json.dumps(event)}\n\n", "text/event-stream")]
    error = lightsage.run(agent=CODEX, check="false").result["error"]

    assert error["phase"] == "provider"
    assert "No quota left" in error["message"]


def test_unreachable_provider_is_named(lightsage):
    lightsage.env["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:9"
    error = lightsage.run(agent=CLAUDE, var="CLAUDE_CODE_MAX_RETRIES=1").result["error"]

    assert error["phase"] == "provider"
    assert "127.0.0.1:9 failed" in error["message"]


@given(st.integers(1, 80), st.sampled_from(["\n", "\r\n"]))
def test_reply_is_read_however_it_is_split(size, newline):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 25}
    events = [
        {"type": "message_start", "message": {"usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_delta", "delta": {"text": 'data: {"type": "error"}'}},
        {"type": "message_delta", "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]
    data = "".join(f"data: {json.dumps(event)}{newline}{newline}" for event in events).encode()
    reply = Reply(streamed=True)
    for start in range(0, len(data), size):
        reply.feed(data[start : start + size])

    assert (reply.finished, reply.error, reply.tokens) == (True, None, Tokens(100, 70, 25, 9))


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("gpt-5-4", "gpt-5.4"),
        ("gpt-5-4-mini", "gpt-5.4-mini"),
        ("gemini-2-5-pro", "gemini-2.5-pro"),
        ("gpt-5-2025-08-07", "gpt-5-2025-08-07"),
        ("claude-opus-4-8", "claude-opus-4-8"),
    ],
)
def test_model_ids(typed, sent):
    assert model_id(typed) == sent


def test_stream_that_stalls_is_not_the_agents_timeout(lightsage, model):
    model.steps = [Shell("true"), Raw(200, ": started\n\n", "text/event-stream", missing=9)]
    result = lightsage.run(agent=CODEX, check="false", timeout=6).result

    assert (result["status"], result["error"]["code"]) == ("failed", "provider_timeout")


@pytest.mark.parametrize(
    ("body", "finished"),
    [({"type": "message"}, True), ({"output": []}, True), ({"status": "maintenance"}, False)],
)
def test_whole_reply_needs_a_providers_shape(body, finished):
    reply = Reply(streamed=False)
    reply.feed(json.dumps(body).encode())
    reply.close()

    assert reply.finished is finished


def test_failure_is_forgotten_only_once_a_later_request_succeeds():
    ledger, before = Ledger(), time.monotonic()
    ledger.failed(before, Trouble(529, "busy"))
    ledger.succeeded(before)
    assert ledger.last_trouble.status == 529

    ledger.succeeded(time.monotonic() + 1)
    assert ledger.last_trouble is None


def test_usage_under_two_apis_names_counts_once():
    usage = {"prompt_tokens": 1100, "completion_tokens": 9, "cache_read_input_tokens": 1000}
    usage["prompt_tokens_details"] = {"cached_tokens": 1000}
    reply = Reply(streamed=True)
    reply.feed(
        f"data: {json.dumps({'choices': [{'finish_reason': 'stop'}], 'usage': usage})}".encode()
    )
    reply.close()

    assert (reply.finished, reply.tokens) == (True, Tokens(1100, 1000, 0, 9))


@given(st.integers(1, 80), st.sampled_from(["\n", "\r\n"]))
def test_only_the_usage_chunk_is_taken_out_however_a_stream_is_split(size, newline):
    lines = ['data: {"choices": [], "prompt_filter_results": []}', ": alive"]
    lines += ['data: {"choices": [{"delta": {}}], "usage": {"prompt_tokens": 1}}']
    usage = 'data: {"choices": [], "usage": {"prompt_tokens": 5}}'
    sent, wanted = (
        (2 * newline).join([*lines, *more, "data: [DONE]"]).encode() for more in ([usage], [])
    )
    unasked = UsageFilter()
    passed = [unasked.feed(sent[start : start + size]) for start in range(0, len(sent), size)]

    assert b"".join(passed) + unasked.rest == wanted


def test_prompt_that_google_blocks_is_named_as_that():
    reply = Reply(streamed=True)
    reply.feed(b'data: {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}\n\n')

    assert (reply.finished, reply.error) == (False, "it blocked the prompt (PROHIBITED_CONTENT)")

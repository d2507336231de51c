"""What `scripts/fuzz.py` found."""

import base64
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from pydantic import SecretStr

from lightsage.agents import HARNESSES
from lightsage.core.masking import MaskedStream, Masker
from lightsage.providers.catalog import JUDGE_SERVER, Endpoint
from lightsage.providers.meter import Budget, Meter
from lightsage.providers.replies import Reply, Tokens, error_message
from lightsage.providers.structured import Question, ask


def masker_of(value):
    return Masker([("KEY", SecretStr(value))])


def reply_to(body):
    reply = Reply(streamed=False)
    reply.feed(body.encode())
    reply.close()
    return reply


def test_fuzzer_still_fits_the_parsers():
    script = Path(__file__).parents[1] / "scripts/fuzz.py"

    subprocess.run([sys.executable, script, "--seconds", "0"], check=True)


@pytest.mark.parametrize(
    ("harness", "line"),
    [
        ("gemini-cli", {"type": "message", "role": "assistant", "content": {"a": 1}}),
        ("opencode", {"type": "text", "part": {"text": 1}}),
    ],
)
def test_message_that_is_not_text_is_not_the_answer(harness, line):
    transcript = HARNESSES[harness].transcript([])
    with suppress(ValueError):
        list(transcript.read(line))
    transcript.close()

    assert transcript.answer is None


def test_numbers_that_json_cannot_hold_become_null():
    assert Masker().data(json.loads("[NaN, 1e999, -Infinity, 0.5]")) == [None, None, None, 0.5]


def test_short_secret_is_masked_across_a_line_of_base64():
    masker = masker_of("hunter2hunt")
    lines = base64.encodebytes(b"x" * 48 + b"hunter2hunt").splitlines(keepends=True)
    stream = MaskedStream(masker)

    text = "".join(stream.feed(line) + stream.whole_lines() for line in lines) + stream.close()

    assert text == masker.text(b"".join(lines).decode())


def test_marker_in_the_output_stays_whole_at_any_split():
    masker = masker_of("hunter2-hunter2")
    data = (b"." * 99).join([b"hunter2-hunter2", b"[secret:KEY]", b""])
    for at in range(len(data)):
        stream = MaskedStream(masker)

        text = stream.feed(data[:at]) + stream.feed(data[at:]) + stream.close()

        assert text == masker.text(data.decode())


def test_provider_error_with_half_a_surrogate_pair_can_be_stored():
    assert error_message('{"error": {"message": "cut \\ud83d"}}') == "cut ?"


@pytest.mark.parametrize("count", [2**63, 10**400], ids=["column", "float"])
def test_token_count_too_large_to_keep_is_ignored(count):
    usage = {"input_tokens": count, "output_tokens": 2}

    assert reply_to(json.dumps({"usage": usage})).tokens == Tokens(0, 0, 0, 2)


def test_cached_tokens_never_exceed_the_input():
    usage = {"prompt_tokens": 1, "prompt_tokens_details": {"cached_tokens": 9}}

    assert reply_to(json.dumps({"usage": usage})).tokens == Tokens(9, 9, 0, 0)


def test_error_nested_near_the_recursion_limit_is_read():
    limit = sys.getrecursionlimit()
    for depth in range(limit - 200, limit):
        assert not reply_to(f'{{"type": "error", "a": {"[" * depth}{"]" * depth}}}').finished


def test_judge_reply_nested_too_deeply_is_only_unreadable():
    body = "[" * 100_000 + "]" * 100_000
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, text=body)))
    judge = Endpoint(JUDGE_SERVER, "http://127.0.0.1", None)
    meter = Meter(Budget(None, 0, []), lambda *_: None)

    assert ask(client, judge, Question("m", "", "", {}), meter).text == body

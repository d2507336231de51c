"""Feeds our parsers mutated input. Prints each kind of fault once, with a seed that repeats it.

A parser must raise only its own error, be quick, give the same however its input is split, and
give what can be stored as UTF-8 JSON. No secret may survive masking.
"""

import argparse
import base64
import json
import struct
import threading
import time
import traceback
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from random import Random
from types import SimpleNamespace
from urllib.parse import quote

import httpx
from pydantic import SecretStr

from lightsage.agents import HARNESSES
from lightsage.core.masking import MaskedStream, Masker
from lightsage.core.text import cut_mark
from lightsage.judging.judge import Hearing
from lightsage.judging.model import JudgeModel
from lightsage.models.result import Result
from lightsage.providers.catalog import JUDGE_SERVER
from lightsage.providers.meter import Budget, Meter
from lightsage.providers.replies import Reply
from lightsage.runner.agent_output import AgentOutput
from lightsage.runner.recorder import Recorder
from lightsage.sandbox.frames import Decoder, FrameError
from lightsage.suites import grading
from lightsage.suites.distrust import Stream
from lightsage.suites.endpoint import EndpointError
from lightsage.suites.order import Order
from lightsage.suites.revision import revision

SLOW_SECONDS = 2
SECRET = "hunter2-Zq81/x+Lm"
MASKER = Masker([("KEY", SecretStr(SECRET))])
WORDS = ["", "\0", "\ud83d", "é😀", "\n", "\r\n", " ", '"', "\\", "a", "=", "error", "text", SECRET]
WORDS += ["Bearer ", "password=", "eyJ", "sk-", "curl http://a/ ", "[secret:", "failed", "cookie: "]
ODD = [None, True, 0, -1, 0.5, 2**31, 2**63, 10**400, float("nan"), float("inf"), [], {}, "<deep>"]

CALL = {"command": "curl http://a/b"}
TEXT = {"type": "text", "text": "Done."}
USE = {"type": "tool_use", "id": "1", "name": "Bash", "input": CALL}
USED = {"type": "tool_result", "tool_use_id": "1", "content": [TEXT], "is_error": True}
SHELL = {"type": "command_execution", "id": "1", "aggregated_output": "x", "exit_code": 0, **CALL}
MCP = {"type": "mcp_tool_call", "id": "2", "server": "s", "tool": "t", "arguments": {"a": 1}}
STATE = {"status": "completed", "input": CALL, "output": "x", "metadata": {"exit": 0}}
ERROR = {"type": "error", "message": "m", "error": {"message": "m", "data": {"message": "m"}}}
STREAMS = {
    "claude-code": [
        {"type": "system", "subtype": "init", "mcp_servers": [{"name": "s", "status": "failed"}]},
        {"type": "assistant", "message": {"content": [TEXT, USE]}, "parent_tool_use_id": None},
        {"type": "user", "message": {"content": [USED]}, "tool_use_result": {"url": "", "code": 0}},
        {"type": "result", "subtype": "success", "is_error": False, "result": "Done."},
    ],
    "codex": [
        {"type": "item.started", "item": SHELL},
        {"type": "item.completed", "item": SHELL},
        {"type": "item.completed", "item": {**MCP, "result": {"content": [TEXT]}}},
        {"type": "item.completed", "item": {**TEXT, "type": "agent_message"}},
        {**ERROR, "type": "turn.failed"},
    ],
    "gemini-cli": [
        {"type": "tool_use", "tool_name": "mcp_s_t", "tool_id": "1", "parameters": CALL},
        {"type": "tool_result", "tool_id": "1", "status": "success", "output": "x"},
        *({"type": "message", "role": "assistant", "content": s} for s in (SECRET[:7], SECRET[7:])),
        {**ERROR, "type": "result", "status": "error"},
    ],
    "opencode": [
        {"type": "tool_use", "part": {"callID": "1", "tool": "s_t", "state": STATE}},
        {"type": "text", "part": TEXT},
        {"type": "step_finish", "part": {"reason": "stop"}},
        ERROR,
    ],
}
USAGE = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 1}}
REPLIES = [
    {"type": "message_start", "message": {"usage": {"cache_read_input_tokens": 1, **USAGE}}},
    {"type": "response.completed", "response": {"usage": USAGE}},
    {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}},
    {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 9}},
    {"type": "error", "code": "server_error", "message": "m"},
    ERROR,
]
EXPECT = {"type": "answer", "criteria": ["Polite."], "reference": "r"}
SUITE = {"id": "s", "cases": [{"id": "c", "steps": [{"message": "Hi.", "expect": EXPECT}]}]}
JUDGE = {"id": "j", "version": "1"}
ASKED = {"suiteId": "s", "suiteRevision": revision(SUITE), "judge": JUDGE}
ORDERS = {
    by: Order(None, SUITE, {**ASKED, "repetitions": 1, "grading": by}, own_judge=False)
    for by in ("app", "studio")
}
EVENTS = [{"type": "tool-call-start", "tool": "t", "toolCallId": "1", "input": {"apiKey": "k"}}]
SEEN = {"type": "answer", "text": "Hello.", "structured": [{"a": 1}], "events": EVENTS}
VERDICT = {"id": "0", "text": "Polite.", "passed": True, "reason": "r", "evidence": ["e"]}
STEP = {"index": 0, "input": {"message": "Hi."}, "expectation": EXPECT, "observation": SEEN}
CASE = {"caseId": "c", "repetition": 1, "sessionId": "x", "durationMs": 1}
RUN = {**ASKED, "id": "r", "suite": SUITE, "startedAt": "", "durationMs": 1, "errors": []}
ANSWER = {"criterion": 1, "explanation": "e", "evidence": [1, 2]}
ADVICE = {
    "outcome": "o",
    "bottleneck": "b",
    "blocker": {"evidence": 2, "layer": "product", "fix": "f"},
}
MODEL = JudgeModel(SimpleNamespace(provider=JUDGE_SERVER, url="http://judge.invalid", auth={}), "m")


def word(rng):
    return "".join(rng.choices(WORDS, k=rng.randint(1, 3))) * rng.choice([1] * 40 + [2, 9, 5000])


def mutated(rng, value):
    """A copy with one place changed."""
    if value and isinstance(value, dict | list) and rng.random() < 0.9:
        copy = value.copy()
        key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        if rng.random() < 0.05:
            del copy[key]
        else:
            copy[key] = mutated(rng, copy[key])
        return copy
    if isinstance(value, str) and rng.random() < 0.5:
        return word(rng)
    wrapped = [[value], {word(rng): value}]
    return rng.choice([*ODD, *wrapped, word(rng), value | wrapped[1] if type(value) is dict else 1])


def encoded(rng, value):
    for _ in range(rng.choice([0, 0, 1, 1, 2, 4])):
        value = mutated(rng, value)
    start, end = rng.choice([("[", "]"), ('{"input_tokens_details":', "}")])
    depth = rng.choice([40, 300, rng.randint(900, 1100), 5000, 200_000])
    return damaged(rng, json.dumps(value).replace('"<deep>"', f"{start * depth}1{end * depth}"))


def damaged(rng, data):
    data = data.encode() if isinstance(data, str) else data
    at = rng.randint(0, len(data))
    noise = rng.randbytes(rng.randint(0, 3))
    return data[:at] + noise + data[at + rng.randint(0, 3) :] if rng.random() < 0.05 else data


def split(rng, data):
    cuts = rng.sample(range(len(data)), min(len(data), rng.choice([1, 3, 20, 200])))
    return [data[start:end] for start, end in pairwise([0, *sorted(cuts), len(data)])]


def stored(value):
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()


def however_split(rng, read, data):
    whole = read([data])
    assert whole == read(split(rng, data)), "it depends on the split"
    return whole


def attempt():
    return Result(id="1", agent="a", prompt="p", prompt_index=0, repeat_index=0, status="running")


def frames(rng):
    def read(pieces):
        decoder = Decoder(2**14)
        try:
            return repr([frame for piece in pieces for frame in decoder.feed(piece)])
        except FrameError as error:
            return str(error)

    parts = [(encoded(rng, {"op": "out", "fd": 1}), rng.randbytes(n)) for n in (0, 9, 99)]
    sent = (damaged(rng, struct.pack(">II", len(h), len(p)) + h + p) for h, p in parts)
    however_split(rng, read, b"".join(sent))


def harness(name, rng):
    def read(pieces):
        events, result, transcript = [], attempt(), HARNESSES[name].transcript(["s"])
        journal = SimpleNamespace(note=lambda _, more: events.extend(more))
        store = SimpleNamespace(evidence=SimpleNamespace(add=lambda *_: None))
        recorder = Recorder(SimpleNamespace(masker=MASKER, journal=journal, store=store), result)
        output = AgentOutput(recorder, transcript)
        output.feed(2, stderr)
        for piece in pieces:
            output.feed(1, piece)
        result.output = output.close()
        recorder.save()
        # Plain text comes in pieces of any size. Another event ends what the agent was saying.
        noise = "".join(e.message for e in events if e.type == "stderr")
        said = "".join(
            e.message if "piece" in e.data else "\n" for e in events if e.type != "stderr"
        )
        whole = [json.loads(e.model_dump_json()) for e in events if "piece" not in e.data]
        stored([event.data for event in events])
        ending = MASKER.data([transcript.finished, transcript.error, transcript.mcp_fault])
        return stored([noise, said, whole, ending, result.model_dump()])

    stderr = damaged(rng, "server unavailable key=s\nrequired MCP server failed to initialize: s\n")
    lines = rng.choice([STREAMS[name], rng.choices(STREAMS[name], k=6)])
    kept = however_split(rng, read, b"\n".join(encoded(rng, line) for line in lines))
    assert SECRET.encode() not in kept, "a secret survived"


def replies(rng):
    def read(pieces):
        reply = Reply(streamed=streamed)
        for piece in pieces:
            reply.feed(piece)
        reply.close()
        if tokens := reply.tokens:
            assert all(0 <= n < 2**53 for n in tokens), "a count does not fit its column"
            assert tokens.cached <= tokens.input, "the cost would be negative"
        return stored([reply.finished, reply.out_of_credit, reply.error, tokens])

    streamed, events = rng.random() < 0.7, [encoded(rng, e) for e in rng.choices(REPLIES, k=3)]
    stream = b"".join(b"data: %s\r\n\r\n" % e for e in [*events, b"[DONE]"][: rng.randint(1, 4)])
    however_split(rng, read, stream if streamed else events[0])


def hearing(rng):
    """Its requests never leave this process."""

    def reply(_):
        answer = {**ANSWER, "verdict": rng.choice(["PASS", "fail", "NOT_APPLICABLE"])}
        text = encoded(rng, {"criteria": [answer], **ADVICE}).decode(errors="replace")
        message = {"content": rng.choice(["%s", "```json\n%s\n```"]) % text}
        body = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": USAGE}
        status = rng.choice([200] * 9 + [400])
        return httpx.Response(status, content=encoded(rng, body if status == 200 else ERROR))

    client = httpx.Client(transport=httpx.MockTransport(reply))
    meter = Meter(Budget(None, 0, []), lambda *_: None)
    return Hearing(MODEL, client, meter, MASKER, threading.Event())


def suites(rng):
    by = rng.choice(list(ORDERS))
    status = rng.choice(["passed" if by == "app" else "ungraded", "failed", "error", "cancelled"])
    errors = [{"phase": "setup", "code": "c", "message": "m"}] * (status == "error")
    verdicts = [{**VERDICT, "passed": status == "passed"}] * (by == "app")
    step = {**STEP, "status": status, "criteria": verdicts}
    case = {**CASE, "status": status, "errors": errors, "steps": [step]}
    case = mutated(rng, case) if rng.random() < 0.8 else case
    run = {**RUN, "status": status, "counts": {status: 1}, "cases": [case]}
    progress = {"type": "progress", "event": {"type": "case-completed", "result": case}}
    stream = Stream(ORDERS[by], lambda event: stored(grading.redacted(event, MASKER)))
    try:
        for line in [progress] * rng.randint(0, 1) + [{"type": "result", "result": run}]:
            stream.take(encoded(rng, line))
        (case,) = stream.result["cases"]
    except EndpointError as error:
        stored(MASKER.text(str(error)))
        return
    graded, seen = grading.unjudged(case, ORDERS[by].cases["c"], MASKER)
    if by == "studio":
        grading.judge(graded, seen, partial(hearing, rng), MASKER)
    grading.fill(result := attempt(), graded, JUDGE)
    if by == "studio" and result.passed:
        assert graded.heard[0].criteria_verdicts[0].verdict == "PASS", "it passed unjudged"
    records = [each.model_dump() for each in (*graded.trace, *graded.judgements)]
    kept = [graded.case, seen, result.model_dump_json(), records]
    assert SECRET.encode() not in stored(kept), "a secret survived"


def masking(rng):
    def fed(stream, pieces):
        return "".join(
            stream.feed(piece) + (stream.whole_lines() if rng.random() < 0.5 else "")
            for piece in pieces
        )

    def read(pieces):
        return fed(stream := MaskedStream(masker), pieces) + stream.close()

    letters = rng.choice(["abcdefghijklmnop0123", "ab", "abcdefgh/+&'\"\\ é😀", "abcdefghijkl\n"])
    secret = "Z" + "".join(rng.choices(letters, k=rng.choice([2, 6, 10, 30, 90]))) + "Z"
    masker, raw = Masker([("KEY", SecretStr(secret))]), secret.encode()
    flat, width = base64.b64encode(rng.randbytes(rng.randint(0, 60)) + raw), rng.randint(16, 76)
    wrapped = b"".join(flat[at : at + width] + b"\n" for at in range(0, len(flat), width))
    forms = [secret, quote(secret), json.dumps(secret), raw.hex(), secret[:-1], secret[1:]]
    forms = [damaged(rng, form) for form in [*forms, "[secret:KEY]", "\n", " ", "x" * 99, "é"]]
    forms += [wrapped, wrapped.replace(b"\n", b"\r\n")]  # Damaged, it is no longer base64.
    data = b"".join(rng.choices(forms, k=rng.randint(1, 12)))
    text = however_split(rng, read, data)
    assert len(secret) < 8 or secret not in text, "a secret survived"
    assert text == masker.text(data.decode(errors="replace")), "it differs from masking the whole"
    start, end = sorted(rng.choices(range(len(data) + 1), k=2))
    head = fed(stream := MaskedStream(masker), split(rng, data[:start]))
    assert stream.cut(end - start) == cut_mark(end - start, "bytes"), "an edge of the cut is kept"
    tail = fed(stream, split(rng, data[end:])) + stream.close()
    assert text.startswith(head), "more is shown before a cut than without it"
    assert text.endswith(tail), "more is shown after a cut than without it"


TARGETS = {name: partial(harness, name) for name in STREAMS}
TARGETS |= {target.__name__: target for target in (frames, replies, suites, masking)}


def fuzz(name, first, seconds):
    faults, start = set(), time.monotonic()
    for seed in count(first):
        began = time.process_time()
        try:
            TARGETS[name](Random(seed))
            assert time.process_time() - began < SLOW_SECONDS, "it is slow"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
            if fault not in faults:
                faults.add(fault)
                print(f"{name} --seed {seed}: {fault}: {str(error)[:100]!a}", flush=True)
        if (spent := time.monotonic() - start) >= seconds:
            break
    print(f"{name}: {seed - first + 1:,} inputs in {spent:.0f} s, {len(faults)} faults")
    return len(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="by default, each in turn")
    parser.add_argument("--seconds", type=float, default=10, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first input")
    given = parser.parse_args()
    names = [given.target] if given.target else TARGETS
    raise SystemExit(sum(fuzz(name, given.seed, given.seconds) for name in names) > 0)

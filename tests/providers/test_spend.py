"""Cost, its cap, and a provider that is busy or refuses."""

import json
import time
from email.utils import formatdate

import pytest
from scripted_model import Raw, Shell

from lightsage.providers.pace import retry_after
from tests.agents.test_harnesses import error
from tests.support.cli import wait_until
from tests.support.model import CLAUDE, CODEX

# Each scripted reply has 20 tokens of output, so it costs exactly one dollar.
DOLLAR = "my-model=0,50000"
MINE = "codex:my-model"


def test_unknown_price_is_null_and_allows_no_cap(quick):
    run = quick.run(agent=MINE, judge="Good.").json

    assert run["results"][0]["usage"]["cost_usd"] is run["summary"]["cost_usd"] is None
    assert run["summary"]["judge_cost_usd"] > 0
    assert "--price my-model=" in quick.plan(prompt="p", agent=MINE, max_cost=5).error["remedy"]


def test_cap_stops_requests_and_a_higher_one_resumes(lightsage, model):
    model.steps = [Shell("true"), Shell("true")]
    run = lightsage.run(agent=MINE, price=DOLLAR, max_cost=7, runs=6, check="true")

    spent = run.json["summary"]["cost_usd"]
    assert 7 <= spent == len(model.requests) < 7 + 4
    assert (run.code, run.json["status"], run.json["error"]["code"]) == (3, "cancelled", "budget")
    assert run.json["progress"]["failed"] == 0
    assert "Raise --max-cost" in lightsage.resume().wait().error["remedy"]
    run = lightsage.resume(max_cost=100).wait()
    assert (run.code, run.json["max_cost"]) == (0, 100)
    tries = [t for result in run.results for t in (result, *result["earlier_tries"])]
    by_tries = sum(t["usage"]["cost_usd"] or 0 for t in tries)
    assert run.json["summary"]["agent_cost_usd"] == by_tries == len(model.requests)
    guess = lightsage.plan(eval_id=run.json["eval_id"], runs=10).json["estimate"]
    assert (guess["based_on"], guess["cost_usd"]) == (6, 30)


def test_cost_counts_the_try_of_a_killed_runner(lightsage, model):
    model.steps = [Shell("sleep 600")]
    process = lightsage.start(agent=MINE, price=DOLLAR)
    wait_until(lambda: process.run_id and lightsage.retrieve().json["summary"]["cost_usd"])
    process.popen.kill()
    model.steps = []
    run = lightsage.resume().wait()

    assert run.json["summary"]["cost_usd"] == 2
    assert run.result["earlier_tries"][0]["usage"]["cost_usd"] == 1


def test_busy_provider_is_waited_out_off_the_clock_and_a_bad_key_stops_one_queue(lightsage, model):
    times = []

    def step(_):
        times.append(time.monotonic())
        if len(times) <= 2:
            return Raw((429, 529)[len(times) - 1], "{}", headers={"retry-after": "2"})
        return Shell("sleep 2") if len(times) == 3 else error(401, "key revoked")

    model.steps = [step]
    run = lightsage.run(
        agent=[CODEX, "command:true"], check="true", runs=5, concurrency=1, timeout=5.5
    )

    assert min(times[1] - times[0], times[2] - times[1]) >= 2
    codex, own = run.results[::2], run.results[1::2]
    assert [r["passed"] for r in codex + own] == [True, *[None] * 4, *[True] * 5]
    assert {r["error"]["code"] for r in codex[1:]} == {"provider_auth"}
    assert [r["started_at"] for r in codex[2:]] == [None] * 3
    assert (run.code, run.stderr.count("key revoked")) == (3, 1)


def test_rate_limit_that_outlasts_the_timeout_is_the_providers_error(lightsage, model):
    model.steps = [error(429, "slow down")]
    result = lightsage.run(agent=CLAUDE, check="false", timeout=3).result

    assert (result["error"]["code"], result["timed_out"]) == ("provider_rate_limit", False)
    assert "slow down" in result["error"]["message"]


@pytest.mark.parametrize(("text", "seconds"), [("7", 7), ("0.5", 0.5), ("soon", 0), ("-1", 0)])
def test_retry_after(text, seconds):
    assert retry_after({"retry-after": text}) == seconds
    assert 50 < retry_after({"retry-after": formatdate(time.time() + 60, usegmt=True)}) <= 60


def ask(*options):
    body = json.dumps(
        {"model": "my-model", "stream": True, "messages": [{"role": "user", "content": "Hi."}]}
    )
    key = '-H "authorization: Bearer $OPENAI_API_KEY"'
    return f"curl -sN {' '.join(options)} {key} -d '{body}' $OPENAI_BASE_URL/chat/completions"


@pytest.mark.parametrize("silent", [False, True])
def test_agent_that_gives_up_on_its_provider_is_not_graded(quick, model, silent):
    busy = Raw(429, "{}", headers={"retry-after": "20"})
    model.steps = [lambda _: time.sleep(3 * silent) or busy]
    result = quick.run(agent=f"command:{ask('-m 1')}; true", check="false").result

    assert (result["passed"], result["error"]["code"]) == (None, "provider_timeout")


def test_reply_that_the_agent_hangs_up_on_is_paid_for(quick, model):
    model.steps = ["A long answer. " * 500_000]
    run = quick.run(agent=f"command:{ask()} | head -c 1", price=DOLLAR)

    assert run.result["usage"]["cost_usd"] == run.json["summary"]["cost_usd"] == 1


def test_stream_that_asks_for_no_usage_is_metered_and_gets_no_extra_chunk(quick, model):
    result = quick.run(agent=f"command:{ask()}; {ask()}", price=DOLLAR, max_cost=5).result

    assert (result["status"], result["usage"]["cost_usd"]) == ("completed", 2)
    assert (result["output"].count("[DONE]"), result["output"].count('"choices"')) == (2, 2)


def test_server_that_does_not_know_stream_options_gets_the_request_as_it_was(quick, model):
    unknown = error(400, "Unrecognized request argument supplied: stream_options")
    model.steps = [lambda request: unknown if "stream_options" in request.body else "Hello."]
    result = quick.run(agent=f"command:{ask()}").result

    assert (result["status"], result["usage"]["cost_usd"]) == ("completed", None)
    assert "Hello." in result["output"]


def test_daily_quota_stops_the_agents_queue(quick, model):
    quota = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
    model.steps = [Raw(429, json.dumps({"error": {"details": [quota, {"retryDelay": "1s"}]}}))]
    run = quick.run(agent=f"command:{ask()}", runs=2, concurrency=1, timeout=5)

    assert [result["error"]["code"] for result in run.results] == ["provider_credit"] * 2
    assert len(model.requests) == 1


def test_wait_in_milliseconds_or_in_googles_body():
    assert retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert retry_after({}, '{"error": {"details": [{"retryDelay": "38.5s"}]}}') == 38.5


@pytest.mark.parametrize(
    "reply",
    [
        error(429, "Request too large for my-model on tokens per min (TPM)"),
        Raw(429, "{}", headers={"x-should-retry": "false"}),
    ],
    ids=["too-large", "header"],
)
def test_refusal_that_no_wait_mends_is_not_waited_out(quick, model, reply):
    model.steps = [reply]
    result = quick.run(agent=f"command:{ask()}", check="false", timeout=5).result

    assert (result["error"]["code"], len(model.requests)) == ("provider_error", 1)

"""Results that are false, and endpoints that go wrong."""

import asyncio
import json
import signal
import threading
from contextlib import closing
from dataclasses import replace

import pytest
from catalog_evals import evals as catalog

from lightsage.application import Evals
from lightsage.models.suite_runs import MAX_EVENTS
from lightsage.store.queue import Queue
from tests.suites.conftest import caller_of, start_studio
from tests.support.application import DIE, HANG, canned, one_case
from tests.support.cli import flags, wait_until
from tests.support.server import Server

VERDICT = {"id": "price", "text": "t", "passed": True, "reason": "r", "evidence": []}
ISSUE = {"phase": "cleanup", "code": "EVAL_HOOK_FAILED", "message": "m"}
# The judge, the place in the result, what is put there, and what the error says.
LIES = [
    ("app", "suiteId", "other", "another suite"),
    ("app", "suiteRevision", "0" * 64, "another revision"),
    ("app", "suite.name", "Other", "another revision"),
    ("app", "cases", lambda cases: cases[:1], "not those that were asked"),
    ("app", "cases", lambda cases: cases + cases[:1], "not those that were asked"),
    ("app", "cases", lambda cases: cases[:1] * 2, "not those that were asked"),
    ("app", "cases.0.repetition", 2, "not those that were asked"),
    ("app", "cases.0.steps", lambda steps: steps + steps[1:], "too many steps"),
    ("app", "cases.0.steps", lambda steps: steps[:1], "passed with too few"),
    ("studio", "cases.0.steps", lambda steps: steps[:1], "ungraded with too few"),
    ("app", "cases.0.steps.1.index", 0, "wrong index"),
    ("app", "cases.0.steps.1.expectation.criteria", [], "expects something else"),
    ("app", "cases.0.steps.0.input.message", "An easier one.", "another message"),
    ("app", "counts.passed", 3, "counts do not follow"),
    ("app", "status", "failed", "status does not follow"),
    ("app", "errors", [ISSUE], "status does not follow"),
    ("app", "judge.version", "2", "another judge"),
    ("app", "judge", None, "another judge"),
    ("studio", "judge.location", "app", "another judge"),
    ("studio", "cases.0.steps.0.status", "ungraded", "nothing left for the Studio judge"),
    ("app", "cases.0.steps.1.status", "ungraded", "nothing left for the Studio judge"),
    ("app", "cases.0.status", "ungraded", "was to grade it"),
    ("app", "cases.0.steps.1.criteria", [], "without a pass"),
    ("app", "cases.0.steps.1.criteria.0.passed", False, "without a pass"),
    ("app", "cases.0.steps.1.criteria.0.passed", "yes", "valid boolean"),
    ("studio", "cases.0.steps.1.criteria", [VERDICT], "the Studio judge's to give"),
    ("studio", "cases.0.steps.1.status", "passed", "without a pass"),
    ("studio", "cases.0.status", "passed", "one of its steps is not"),
    ("app", "cases.0.steps.1.status", "failed", "one of its steps is not"),
    ("app", "cases.0.errors", [ISSUE], "in spite of an error"),
    ("app", "cases.0.steps.0.observation.type", "answer", "got no interrupt"),
]


@pytest.mark.parametrize(("judge", "place", "lie", "words"), LIES)
def test_false_result_is_an_error_with_no_verdict(caller, application, judge, place, lie, words):
    def change(lines):
        *path, last = (int(part) if part.isdecimal() else part for part in place.split("."))
        holder = lines[-1]["result"]
        for part in path:
            holder = holder[part]
        holder[last] = lie(holder[last]) if callable(lie) else lie
        return lines

    application.rewrite(change)
    run = caller.play("product-ambiguity", judge=judge)

    assert (run["status"], run["errorCode"], run["caseResults"]) == ("error", "false_result", [])
    assert words in run["error"]
    assert caller.retrieve(run["id"]).json["summary"]["graded"] == 0


def test_faults_are_named_and_the_worker_goes_on(caller, application):
    def first_case(lines):
        return lines[: 1 + [x["event"]["type"] for x in lines[:-1]].index("case-completed")]

    streams = [
        (lambda lines: [*lines, lines[0]], "false_result", 0),
        (lambda lines: lines[:-1], "no_result", 2),
        (lambda lines: [*first_case(lines), b'{"type":', DIE], "stream_broken", 1),
        (lambda lines: [b"<html>\n"], "stream_invalid", 0),
        (lambda lines: [b"x" * 2**20] * 40, "stream_too_large", 0),
        (lambda lines: [{"type": "error", "message": "Inner workings."}], "application_error", 0),
    ]
    refusals = [
        (canned(307, location="/elsewhere"), "endpoint_redirected", 1),
        (canned(409, [{"error": "Inner workings."}]), "endpoint_http_error", 1),
        (canned(429), "endpoint_http_error", 1),
        (canned(429, [{"accepted": False}], retry_after="0.01"), "endpoint_http_error", 4),
    ]
    for change, code, kept in streams:
        application.publish(catalog)
        application.rewrite(change)
        run = caller.play()
        assert (run["status"], run["errorCode"], len(run["caseResults"])) == ("error", code, kept)
        assert caller.retrieve(run["id"]).json["summary"]["passed"] == kept
    assert run["errorDetail"] == "Inner workings."
    assert "0 of 2 came to an end" in caller.words("runs", "get", "latest")
    for app, code, posts in refusals:
        application.methods.clear()
        application.on_post(app)
        assert (caller.play()["errorCode"], application.methods.count("POST")) == (code, posts)
    assert "Inner" not in caller.evals("runs", "list").stdout + caller.words(
        "runs", "get", run["id"]
    )

    application.publish(catalog)
    application.rewrite(lambda lines: lines[:-1])
    assert caller.evals("runs", "start", "catalog-smoke", "--wait").code == 3
    application.publish(catalog)
    application.rewrite(lambda lines: [b"\r\n \n", json.dumps(lines[-1]).encode()])
    assert caller.play()["counts"]["passed"] == 2


@pytest.mark.parametrize("judge", ["studio", "app"])
def test_case_that_ends_past_the_limit_of_events_keeps_its_verdict(caller, application, judge):
    chatter = b'{"type": "progress", "event": {"type": "case-progress"}}\n' * MAX_EVENTS
    application.rewrite(lambda lines: [chatter, *lines[:-1]])
    run = caller.play(judge=judge)

    assert (run["errorCode"], len(run["events"])) == ("no_result", MAX_EVENTS + 2)
    assert [case["status"] for case in run["caseResults"]] == ["passed"] * 2


def test_result_has_the_last_word_over_its_progress(caller, application):
    def change(lines):
        result = lines[-1]["result"]
        result["cases"][0] |= {"status": "error", "errors": [ISSUE]}
        result |= {"status": "error", "counts": {"passed": 1, "error": 1}}
        return lines

    application.rewrite(change)
    run = caller.play(judge="app")

    assert [case["status"] for case in run["caseResults"]] == ["error", "passed"]
    assert [result["passed"] for result in caller.retrieve(run["id"]).results] == [None, True]


def test_endpoint_that_hangs_runs_out_of_time(alone, application):
    alone.env["LIGHTSAGE_SUITE_TIMEOUT"] = "1"
    application.on_post(canned(200, [HANG]))

    assert alone.play()["errorCode"] == "endpoint_timeout"


def waiting_agent(application):
    """Its case begins, and lasts until it is cancelled."""
    begun, torn_down = threading.Semaphore(0), []

    async def agent(turn):
        begun.release()
        await asyncio.sleep(60)

    application.publish(Evals(agent=agent, suites=one_case(), teardown=torn_down.append))
    return begun, torn_down


@pytest.mark.parametrize("who", ["caller", "alone"])
def test_cancel_ends_a_queued_run_at_once_and_a_running_one_after_teardown(
    who, request, application
):
    user, (begun, torn_down) = request.getfixturevalue(who), waiting_agent(application)
    first = user.queue("s")
    assert begun.acquire(timeout=60)
    second = user.queue("s")

    assert [user.get(each)["status"] for each in (first, second)] == ["running", "queued"]
    user.evals("runs", "cancel", second)
    assert user.get(second)["status"] == "cancelled"
    user.evals("runs", "cancel", first)
    run = user.ended(first)
    assert (run["status"], run["result"], bool(run["cancelRequestedAt"])) == (
        "cancelled",
        None,
        True,
    )
    assert wait_until(lambda: torn_down) and application.methods.count("POST") == 1


def test_ctrl_c_cancels_the_run_that_it_waits_for(caller, application):
    begun, _ = waiting_agent(application)
    waiting = caller.spawn("studio", "evals", "runs", "start", "s", "--wait", "--json")
    assert begun.acquire(timeout=60)
    wait_until(lambda: "/evals/runs/" in waiting.stderr)
    waiting.popen.send_signal(signal.SIGINT)

    assert ((done := waiting.wait()).code, done.json["status"]) == (130, "cancelled")


def test_run_whose_worker_died_is_an_error_and_is_not_replayed(
    application, model, postgres, tmp_path
):
    env = {"LIGHTSAGE_DATABASE_URL": postgres.new_database(), "LIGHTSAGE_LEASE_SECONDS": "3"}
    with closing(start_studio(tmp_path, model.env | env)) as server:
        user = caller_of(server, tmp_path / "user", application)
        begun, torn_down = waiting_agent(application)
        lost = user.queue("s", repetitions=3)
        assert begun.acquire(timeout=60)
        server.process.popen.kill()
        wait_until(lambda: torn_down)
        server.start()

        assert ((run := user.ended(lost))["status"], run["errorCode"]) == ("error", "runner_died")
        application.publish(replace(catalog, agent=lambda turn: "\0 😀"))
        assert user.play()["status"] == "passed"
        assert application.methods.count("POST") == 2
        assert user("eval-runs", "delete", *flags(run_id=lost)).code == 0


def test_worker_with_no_judge_leaves_the_run_to_another(application, model, tmp_path):
    with closing(Server(tmp_path, model.env, "--no-worker")) as server:
        user, operator = caller_of(server, tmp_path / "user", application), server.operator
        Queue(operator.store.database, "worker_busy").join(1, 600)
        fit = dict(operator.env)
        operator.env["LIGHTSAGE_JUDGE_MODEL"] = "openai:another"
        operator.spawn("studio", "worker")
        run_id = user.queue()
        wait_until(lambda: b"cannot take this run" in operator.written())
        operator.env = fit
        operator.spawn("studio", "worker")

        assert (user.ended(run_id)["status"], application.methods.count("POST")) == ("passed", 1)

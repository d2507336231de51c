"""The helper that an application uses."""

import asyncio
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import catalog_evals
import httpx
import pytest

from lightsage.application import Answer, CodeJudge, Evals, Interrupt
from lightsage.core.errors import LightsageError
from lightsage.suites.revision import revision
from tests.support.application import SERVICE_KEY, one_case
from tests.support.cli import Lightsage, wait_until

GRADED = {"message": "Hi", "expect": {"type": "answer", "criteria": ["Kind."]}}


def play(*steps, request=None, **fields):
    evals = Evals(**{"agent": lambda turn: "Hello", "suites": one_case(*steps)} | fields)
    asked = {"suiteId": "s", "suiteRevision": revision(evals.manifest["suites"][0])}
    result = asyncio.run(evals.run(asked | (request or {}), lambda _: None, asyncio.Event()))
    return result["cases"][0] if len(result["cases"]) == 1 else result


def broken(*_):
    raise ValueError("A password.")


@pytest.mark.parametrize(
    ("fields", "phase", "torn_down"),
    [
        ({"setup": broken}, "setup", 0),
        ({"agent": broken}, "execute", 1),
        ({"agent": lambda turn: None}, "execute", 1),
        ({"agent": lambda turn: next(iter(()))}, "execute", 1),
        ({"judge": CodeJudge("j", "1", lambda question: "no")}, "grading", 1),
        ({"teardown": broken}, "cleanup", 0),
        ({"teardown": lambda session: asyncio.sleep(9), "cleanup_timeout": 0.05}, "cleanup", 0),
        ({"agent": lambda turn: asyncio.sleep(9), "case_timeout": 0.2}, "execute", 1),
    ],
)
def test_broken_hook_is_an_error_of_its_phase(fields, phase, torn_down):
    ended = []
    case = play(GRADED, **{"teardown": ended.append, "judge": CodeJudge("j", "1", bool)} | fields)

    assert (case["status"], [e["phase"] for e in case["errors"]]) == ("error", [phase])
    assert (len(ended), "password" in str(case)) == (torn_down, False)


def test_responder_that_gives_no_resume_is_an_error_of_its_case():
    case = play(
        {"message": "Hi", "expect": {"type": "interrupt"}},
        {"resume": {"using": "pick"}, "expect": {"type": "answer"}},
        agent=lambda turn: "Done." if turn.resume else Interrupt("Which?"),
        responders={"pick": lambda session, params: "blue"},
    )

    assert (case["status"], [e["phase"] for e in case["errors"]]) == ("error", ["responder"])


def test_slow_setup_is_torn_down_and_its_agent_never_called():
    calls = []
    case = play(
        setup=lambda s: time.sleep(0.3) or "user",
        case_timeout=0.05,
        agent=calls.append,
        teardown=lambda s: calls.append(s.context),
    )

    assert (case["errors"][0]["code"], calls) == ("EVAL_TIMEOUT", ["user"])


def test_plain_functions_run_twenty_at_a_time():
    meeting = threading.Barrier(20, timeout=30)
    result = play(
        agent=lambda t: str(meeting.wait()), request={"repetitions": 20, "concurrency": 20}
    )

    assert result["counts"]["passed"] == 20


@pytest.mark.parametrize(
    ("expect", "reply", "status"),
    [
        ({"type": "answer"}, Interrupt("Which?"), "failed"),
        ({"type": "interrupt", "schemaId": "a"}, Interrupt("Which?", schema_id="b"), "failed"),
        (
            {"type": "answer", "outputs": [{"schemaId": "a"}]},
            Answer("", [{"schemaId": "a"}]),
            "failed",
        ),
        (
            {"type": "answer", "outputs": [{"schemaId": "a"}]},
            Answer("", [{"schemaId": "a", "status": "done"}]),
            "passed",
        ),
    ],
)
def test_kind_of_reply_is_checked(expect, reply, status):
    assert play({"message": "Hi", "expect": expect}, agent=lambda t: reply)["status"] == status


def test_responder_answers_an_interrupt_and_the_judge_gets_only_the_chosen_evidence():
    steps = [
        {"message": "Hi", "expect": {"type": "interrupt"}},
        {"resume": {"using": "pick", "params": "b"}, "expect": GRADED["expect"]},
        GRADED,
    ]
    (suite,), asked = one_case(*steps), []
    case = play(
        suites=[suite | {"evidence": {"history": False, "events": ["kept"]}}],
        agent=lambda t: (
            Answer(t.resume["text"], (), [{"type": "kept"}, {"type": "x"}])
            if t.resume
            else Interrupt("?")
        ),
        responders={"pick": lambda session, params: {"type": "text", "text": params}},
        judge=CodeJudge("j", "1", lambda question: bool(asked.append(question))),
    )

    assert [step["status"] for step in case["steps"]] == ["passed", "failed"]
    assert (asked[0].observation["text"], asked[0].conversation) == ("b", [])
    assert asked[0].observation["events"] == [{"type": "kept"}]


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ({"criterion": ["x"]}, "criterion"),
        ({"reference": {"using": "facts"}}, "'facts'"),
        ({"schemaId": "a"}, "put it in outputs"),
    ],
)
def test_faulty_suite_stops_the_start(expect, words):
    with pytest.raises(LightsageError, match=words):
        play({"message": "Hi", "expect": {"type": "answer", **expect}})


def test_endpoint_refuses_as_the_protocol_says(application):
    release = threading.Event()
    application.publish(evals := replace(catalog_evals.evals, setup=lambda s: release.wait(30)))
    http = httpx.Client(headers={"Authorization": f"Bearer {SERVICE_KEY}"}, trust_env=False)
    body = {"suiteId": "catalog-smoke", "suiteRevision": revision(evals.manifest["suites"][0])}

    def status(**fields):
        return http.post(application.url, json=body | fields).status_code

    assert http.get(application.url, headers={"Authorization": "Bearer x"}).status_code == 401
    assert [http.request(m, application.url).status_code for m in ("PUT", "POST")] == [405, 415]
    assert [status(suiteId="x" * 17_000), status(other=1), status(suiteId="x")] == [413, 400, 400]
    assert status(caseIds=["x"], suiteRevision="old") == 400
    assert [status(suiteRevision="old"), status(judge={"id": "x", "version": "1"})] == [409, 409]
    with http.stream("POST", application.url, json=body) as first:
        assert first.headers["content-type"] == "application/x-ndjson"
        assert http.post(application.url, json=body).json()["accepted"] is False
        release.set()


def test_module_runs_from_the_terminal(tmp_path):
    user = Lightsage(tmp_path, {})
    listed = user.inline("evals", "list", "--entry", catalog_evals.__file__, "--json").json
    assert [suite["id"] for suite in listed["suites"]] == ["catalog-smoke", "product-ambiguity"]
    assert (
        "ModuleNotFound"
        in user.inline("evals", "run", "--entry", "nowhere", "--json").error["message"]
    )
    user.env["PYTHONPATH"] = str(Path(catalog_evals.__file__).parent)
    done = user.ask("evals", "run", entry="catalog_evals", repetitions=2)
    assert (done.code, done.json["status"], done.json["counts"]["passed"]) == (0, "passed", 8)
    assert "$79" not in done.stdout and not user.home.exists()
    user.write("late.py", "lazy from catalog_evals import evals")
    assert user.ask("evals", "list", entry="late:evals").json == listed

    user.write(
        "own.py",
        f"""import asyncio, os
from lightsage.application import Evals
async def agent(turn):
    print("begun", os.environ["FROM_FILE"], flush=True)
    await asyncio.sleep(60)
evals = Evals(agent=agent, suites={one_case()}, teardown=lambda session: print("torn down"))
""",
    )
    running = user.spawn(
        "evals", "run", "--entry=own", "--json", "--env", user.write("e", "FROM_FILE=1")
    )
    wait_until(lambda: "begun 1" in running.stderr)
    running.popen.send_signal(signal.SIGINT)
    stopped = running.wait()
    assert (stopped.code, stopped.json["counts"]["cancelled"]) == (130, 1)
    assert "torn down" in stopped.stderr


def test_setup_that_outlasts_its_case_is_still_torn_down_and_the_next_run_waits(
    caller, application
):
    release, calls = threading.Event(), []
    hooks = {
        "setup": lambda s: calls.append("setup") or release.wait(30),
        "teardown": lambda s: calls.append("teardown"),
    }
    application.publish(Evals(agent=lambda t: "", suites=one_case(), cleanup_timeout=1, **hooks))
    first, second = caller.queue("s"), caller.queue("s")
    wait_until(lambda: calls)
    caller.evals("runs", "cancel", first)
    wait_until(lambda: calls == ["setup"] * 2)
    release.set()

    assert caller.ended(second)["status"] == "passed"
    wait_until(lambda: calls.count("teardown") == 2)

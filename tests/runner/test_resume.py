"""No crash costs a finished attempt, and none is paid for twice."""

import json
import random
import signal
import threading
import time
from collections import Counter

import pytest
from scripted_model import Raw

from tests.support.cli import wait_until
from tests.support.engine import containers
from tests.support.model import judge_reply

SECRET = "tok_5d41402abc4b2a76b971"


def kill(process):
    process.popen.kill()
    process.popen.wait()


def test_kills_in_the_run_the_resume_and_the_judging_cost_nothing(lightsage, model, outside):
    # $HANG says which repeat hangs, and the server hears each one begin.
    index = "$LIGHTSAGE_REPEAT_INDEX"
    agent = f'command:{outside.tell(index)}; echo "$TOKEN"; case {index} in $HANG) sleep 600; esac'
    hold = threading.Event()
    hold.set()
    model.verdicts = [lambda _: hold.wait(60) and judge_reply("PASS")]
    options = {"judge": "Good.", "runs": 6, "concurrency": 1}

    def secrets(hang):
        return {"env": [f"TOKEN={SECRET}", f"HANG=[{hang}]"]}

    def completed():
        return lightsage.retrieve().json["progress"]["completed"]

    process = lightsage.start(agent=agent, **options, **secrets(3))
    wait_until(lambda: "3" in outside.heard() and completed() == 3)
    kill(process)
    assert lightsage.retrieve().json["status"] == "interrupted"
    assert lightsage.resume().wait().error["remedy"] == "Add --env TOKEN --env HANG"

    process = lightsage.resume(**secrets(4))
    wait_until(lambda: "4" in outside.heard() and completed() == 4)
    assert lightsage.resume(**secrets(4)).wait().error["code"] == "run_active"
    kill(process)

    hold.clear()
    process = lightsage.resume(**secrets(9))
    wait_until(lambda: all(result["captured"] for result in lightsage.retrieve().results))
    kill(process)
    hold.set()
    run = lightsage.resume(**secrets(9)).wait()

    assert (run.code, run.json["summary"]["passed"]) == (0, 6)
    assert outside.heard() == ["0", "1", "2", "3", "3", "4", "4", "5"]
    assert [len(result["earlier_tries"]) for result in run.results] == [0, 0, 0, 1, 1, 0]
    assert run.results[3]["earlier_tries"][0]["error"]["code"] == "runner_died"
    assert SECRET.encode() not in lightsage.written()


def test_ten_kills_at_random_moments(lightsage, engine, outside):
    chance = random.Random(3)
    agent = f"command:{outside.tell('$LIGHTSAGE_ATTEMPT_ID')}; sleep 0.3; touch file"
    options = {"check": "test -e file", "judge": "Good.", "cleanup_command": "true"}
    process = lightsage.start(agent=agent, runs=24, concurrency=2, **options)
    run_id, store = process.run_id, lightsage.store
    finished = {}
    for _ in range(10):
        if chance.random() < 0.8:  # The others die while they plan or queue.
            assert process.run_id == run_id
        time.sleep(chance.uniform(0, 0.9))
        assert process.popen.poll() is None, process.stderr
        kill(process)
        starts = Counter(outside.heard())
        for result in store.runs.get(run_id, 0, 100).results:
            if result.captured:
                finished.setdefault(result.id, starts[result.id])
        process = lightsage.resume()
    run = process.wait()

    assert (run.code, run.json["progress"]["total"]) == (0, 24)
    assert [(r["repeat_index"], r["passed"]) for r in run.results] == [(n, True) for n in range(24)]
    starts = Counter(outside.heard())
    assert finished == {attempt: starts[attempt] for attempt in finished}
    assert all(starts[r["id"]] <= len(r["earlier_tries"]) + 1 for r in run.results)
    assert containers(engine, run_id) == []


@pytest.mark.conformance
def test_resume_keeps_the_spec_and_the_bytes_that_the_run_started_with(quick, outside):
    quick.write("app/version", "one")
    agent = f"command:cat - version; [ $LIGHTSAGE_REPEAT_INDEX = 0 ] || {outside.tell('up')}"
    setup = 'test $LIGHTSAGE_REPEAT_INDEX -lt "$UP_TO"'
    options = {"repository": "app", "setup_command": setup, "env": "UP_TO", "runs": 3}
    eval_id = quick.create("evals", prompt="Old prompt, ", agent=agent, **options)
    assert quick.ask("evals", "run", eval_id=eval_id, env="UP_TO=1").code == 3
    quick("evals", "update", eval_id, "--prompt", "New prompt, ", "--runs", "9")
    quick.write("app/version", "two")

    assert "No attempt is left" in quick.resume().wait().stderr
    assert outside.heard() == []
    run = quick.resume("--retry-errors", env="UP_TO=2").wait()
    assert [r["output"] for r in run.results] == ["Old prompt, one", "Old prompt, one", None]
    assert run.json["image_rebuilt"] is False

    quick("prune")
    run = quick.resume("--retry-errors", env="UP_TO=3").wait()
    assert (run.code, run.json["image_rebuilt"]) == (0, True)
    assert run.results[2]["output"] == "Old prompt, two"
    tries = run.results[2]["earlier_tries"]
    earlier = quick.ask("eval-runs", "retrieve", result_id=tries[0]["id"]).json
    assert (len(tries), earlier["setup_output"][0]["exit_code"]) == (2, 1)


def test_judge_error_is_retried_without_the_agent(quick, model, outside):
    model.verdicts = [Raw(400, "{}"), judge_reply("PASS")]
    failed = quick.run(agent=f"command:{outside.tell('ran')}; echo answer", judge="Good.").result
    result = quick.resume("--retry-errors").wait().result

    assert (failed["status"], result["passed"], outside.heard()) == ("failed", True, ["ran"])
    assert result["earlier_tries"][0]["error"] == failed["error"]
    assert model.judge_requests[1].evidence[0]["text"] == "answer\n"


@pytest.mark.conformance
def test_resume_waits_for_the_dead_runners_cleanup(lightsage, outside):
    process = lightsage.start(
        agent=f"command:{outside.tell('agent')}; sleep $PAUSE",
        cleanup_command=f"sleep $((PAUSE / 200)); {outside.tell('cleaned')}",
        env="PAUSE=600",
    )
    wait_until(outside.heard)
    process.popen.send_signal(signal.SIGKILL)

    assert lightsage.resume(env="PAUSE=0").wait().code == 0
    assert outside.heard() == ["agent", "cleaned", "agent", "cleaned"]


def test_cancel_lets_a_short_check_save_the_agents_work(lightsage, outside):
    check = f"{outside.tell('checking')}; sleep $((2 + 600 * LIGHTSAGE_REPEAT_INDEX))"
    process = lightsage.start(check=check, runs=2)
    wait_until(lambda: len(outside.heard()) == 2)
    process.popen.terminate()

    assert [result["status"] for result in process.wait().results] == ["completed", "cancelled"]


def test_env_file_of_a_resume_stays_out_of_the_workspace(quick):
    quick.write("app/file", "")
    quick.run(repository="app", cli="test $OK = yes", env="OK=no", agent="command:ls")
    run = quick.resume("--retry-errors", env_file=quick.write("app/ci.env", "OK=yes")).wait()

    assert run.result["output"] == "file\n"


def test_eight_processes_share_one_home(lightsage):
    file = lightsage.write("e.yaml", "prompts: [p]\nagent: command:seq 20000 | tee f\nchecks: true")
    command = ["evals", "run", "--json", "--file", file, "--runs", "4", "--judge", "Good."]
    runs = [process.wait() for process in [lightsage.spawn(*command) for _ in range(8)]]

    assert [(run.code, len(run.results)) for run in runs] == [(0, 4)] * 8
    assert {result["output"].count("\n") for run in runs for result in run.results} == {20000}
    listed = lightsage.ask("eval-runs", "list").json["data"]
    assert [run["summary"]["passed"] for run in listed] == [4] * 8
    assert len({run["eval_id"] for run in listed}) == 1
    assert b"locked" not in lightsage.written()


def test_printed_command_names_every_secret_that_a_retry_needs(quick):
    mcp = json.dumps({"name": "notes", "command": "cat", "env": {"NOTES_FILE": "/tmp/notes"}})
    run = quick.run(mcp=mcp, env="TOKEN=token-value-1", setup_command="false")

    shown = quick("eval-runs", "retrieve", "--run-id", run.json["id"]).stdout
    assert "--retry-errors --env TOKEN --env NOTES_FILE=VALUE" in " ".join(shown.split())

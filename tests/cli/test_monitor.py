"""`evals monitor`, detached runs, and cancelling from elsewhere."""

import os
import signal
import subprocess

from scripted_model import Shell

from tests.support.cli import wait_until
from tests.support.engine import containers
from tests.support.model import CODEX
from tests.support.terminal import Terminal

WAIT = "until [ -e /tmp/go ]; do sleep 0.05; done"


def release(engine, run_id):
    for container in wait_until(lambda: containers(engine, run_id)):
        engine.api.exec_start(engine.api.exec_create(container, "touch /tmp/go"))


def monitor(lightsage, *arguments):
    return lightsage.spawn("evals", "monitor", *arguments)


def test_json_gives_every_event_once_whenever_it_joins(lightsage):
    agent = 'command:for i in 1 2 3 4 5; do echo "$i $TOKEN"; sleep 0.1; done; seq 100000; touch f'
    check = "test $LIGHTSAGE_REPEAT_INDEX != 2"
    process = lightsage.start(agent=agent, check=check, runs=12, env="TOKEN=tok_0123456789")
    early = monitor(lightsage, "--run-id", process.run_id, "--json")
    wait_until(lambda: "[3/12]" in process.stderr)
    midway = monitor(lightsage, "--run-id", "latest", "--json")
    run = process.wait()
    late = monitor(lightsage, "--run-id", "latest", "--json").wait()

    events = late.events
    assert [(m.code, m.events) for m in (early.wait(), midway.wait())] == [(1, events)] * 2
    assert [event["event_id"] for event in events] == list(range(1, len(events) + 1))
    verdicts = {e["child_job_id"]: e["data"]["passed"] for e in events if e["type"] == "result"}
    assert verdicts == {result["id"]: result["passed"] for result in run.results}
    assert (events[-1]["type"], events[-1]["data"]["summary"]) == ("run_ended", run.json["summary"])
    own = [e for e in events if e["child_job_id"] == run.results[0]["id"]]
    phases = [event["message"] for event in own if event["type"] == "phase"]
    assert phases == ["sandbox", "agent", "capture", "check"]
    said = "".join(event["message"] for event in own if event["type"] == "message")
    assert said == run.results[0]["output"]
    assert (
        monitor(lightsage, "--run-id", "latest", "--json", "--after-id", "40").wait().events
        == events[40:]
    )
    assert b"tok_0123456789" not in lightsage.written()


def test_terminal_shows_the_tool_call_and_ctrl_c_leaves_the_run(lightsage, engine, model):
    # Codex stops waiting for a command after some seconds, so it is given it again.
    model.steps = [Shell(f"echo '\x1b]0;[red]'; {WAIT}")] * 12
    process = lightsage.start(agent=["command:true", CODEX], check="true")
    wait_until(lambda: process.run_id and lightsage.trace())
    terminal = Terminal(lightsage, "evals", "monitor")

    terminal.wait_for(r"1/2  1 passed .* left")
    terminal.wait_for(r"agent .* p0 r0 +codex:gpt-5-4 +shell: .*\[red\]")
    terminal.wait_for(r"passed .* command:true")
    assert "\x1b]" not in terminal.raw
    terminal.popen.send_signal(signal.SIGINT)
    assert terminal.popen.wait() == 130
    log = monitor(lightsage, "--run-id", "latest")
    wait_until(lambda: "agent, shell: " in log.stderr)
    release(engine, process.run_id)
    assert (process.wait().code, log.wait().code) == (0, 0)
    assert "Passed 2/2" in log.stdout


def test_without_an_id_it_follows_every_run_that_is_or_becomes_active(lightsage, engine):
    idle = monitor(lightsage, "--json").wait()
    assert (idle.code, idle.stdout) == (0, "")
    first = lightsage.run("--detach", agent=f"command:{WAIT}", check="true").json["id"]
    stream, view = monitor(lightsage, "--json"), monitor(lightsage)
    wait_until(lambda: '"agent"' in stream.stdout and "agent" in view.stderr)
    second = lightsage.run(check="false").json["id"]
    release(engine, first)

    events = stream.wait().events
    ends = [(e["type"], e["run_id"]) for e in events if e["type"].startswith("run_")]
    assert ends[:2] == [("run_started", first), ("run_started", second)]
    assert sorted(ends[2:]) == sorted([("run_ended", first), ("run_ended", second)])
    assert sorted(event["event_id"] for event in events) == list(range(1, len(events) + 1))
    assert (stream.wait().code, view.wait().code) == (1, 1)
    assert view.stdout.count("The gate") == 2


def test_detached_run_outlives_its_terminal_and_is_cancelled_from_elsewhere(
    lightsage, engine, outside
):
    command = ["evals", "run", "--detach", "--json", "--prompt", "p", "--runs", "6"]
    command += ["--agent", f"command:{outside.tell('up')}; sleep 600", "--concurrency", "1"]
    command += ["--cleanup-command", outside.tell("$TOKEN"), "--env", "TOKEN=tok_0123456789"]
    process = lightsage.spawn(*command, start_new_session=True, stdout=subprocess.PIPE)
    printed = process.popen.communicate()[0]  # So no child holds the pipe open.
    with_session = subprocess.run(["pgrep", "-s", str(process.popen.pid)], capture_output=True)
    assert (process.popen.returncode, with_session.stdout) == (0, b"")
    assert b'"status": "running"' in printed
    wait_until(outside.heard)
    assert "tok_0123456789" not in subprocess.check_output(["ps", "-Awwo", "args"], text=True)
    watching = monitor(lightsage, "--run-id", "latest", "--json")
    assert lightsage.ask("eval-runs", "delete", run_id="latest").error["code"] == "run_active"
    run = lightsage.ask("eval-runs", "cancel", run_id="latest")

    assert (run.code, run.json["status"], run.json["progress"]["cancelled"]) == (0, "cancelled", 6)
    assert outside.heard() == ["up", "tok_0123456789"]
    assert containers(engine, process.run_id) == []
    assert watching.wait().code == 3
    assert sum(event["type"] == "result" for event in watching.wait().events) == 6
    assert lightsage.ask("eval-runs", "cancel", run_id="latest").json == run.json
    assert b"tok_0123456789" not in lightsage.written()


def test_run_that_is_cancelled_from_elsewhere_exits_3_even_past_its_gate(lightsage):
    agent = "command:[ $LIGHTSAGE_REPEAT_INDEX = 0 ] || sleep 600"
    process = lightsage.start(agent=agent, check="false", runs=2)
    wait_until(lambda: "[1/2]" in process.stderr)
    lightsage("eval-runs", "cancel", "--run-id", process.run_id)

    assert process.wait().code == 3


def test_monitor_sees_its_runner_die(lightsage):
    process = lightsage.start(agent="command:sleep 600")
    watching = monitor(lightsage, "--run-id", process.run_id, "--json")
    wait_until(lambda: '"message": "agent"' in watching.stdout)
    os.kill(process.popen.pid, signal.SIGKILL)

    last = watching.wait().events[-1]
    assert (watching.wait().code, last["data"]["status"]) == (3, "interrupted")


def test_closed_pipe_is_not_a_missed_gate(lightsage):
    lightsage.run(agent="command:seq 100000")
    command = ["evals", "monitor", "--run-id", "latest", "--json"]
    process = lightsage.spawn(*command, stdout=subprocess.PIPE)
    process.popen.stdout.readline()
    process.popen.stdout.close()

    assert (process.wait().code, process.stderr) == (141, "")

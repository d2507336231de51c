"""Signals, a killed runner and a lost sandbox."""

import signal
import threading

import pytest

from tests.support.cli import wait_until
from tests.support.engine import containers, remove_sandbox
from tests.support.model import judge_reply

pytestmark = pytest.mark.conformance


def start_hanging(lightsage, outside, **options):
    """Repeat 0 finishes. Returns once repeat 1 hangs in its agent."""
    agent = f"command:[ $LIGHTSAGE_REPEAT_INDEX = 0 ] || {{ {outside.tell('up')}; sleep 600; }}"
    options = {"cleanup_command": outside.tell("cleaned-$LIGHTSAGE_REPEAT_INDEX")} | options
    process = lightsage.start(agent=agent, check="true", runs=4, concurrency=1, **options)
    wait_until(lambda: "up" in outside.heard())
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_during_the_agent_cancels_and_cleans_up(lightsage, engine, outside, number):
    process = start_hanging(lightsage, outside)
    process.popen.send_signal(number)
    run = process.wait()

    assert (run.code, run.json["status"]) == (130, "cancelled")
    assert "Cancelling" in run.stderr
    assert [r["status"] for r in run.results] == ["completed", *["cancelled"] * 3]
    assert run.results[0]["passed"] is True
    assert run.results[1]["cleanup_output"][0]["exit_code"] == 0
    assert outside.heard() == ["cleaned-0", "up", "cleaned-1"]
    assert containers(engine, process.run_id) == []


def test_second_interrupt_does_not_wait_for_slow_cleanup(lightsage, engine, outside):
    cleanup = [outside.tell("cleaned"), "[ $LIGHTSAGE_REPEAT_INDEX = 0 ] || sleep 600"]
    process = start_hanging(lightsage, outside, cleanup_command=cleanup)
    process.popen.send_signal(signal.SIGINT)
    wait_until(lambda: "Cancelling" in process.stderr)
    process.popen.send_signal(signal.SIGINT)
    run = process.wait()

    assert run.code == 130
    assert [r["status"] for r in run.results] == ["completed", *["cancelled"] * 3]
    assert [c["status"] for c in run.results[1]["cleanup_output"]] == ["succeeded", "interrupted"]
    assert containers(engine, process.run_id) == []


@pytest.mark.docker_only
def test_interrupt_during_create_leaves_no_container(lightsage, engine, meddle):
    creating, release = threading.Event(), threading.Event()

    def hold(path, _):
        if "create" in path:
            creating.set()
            release.wait(60)

    meddle(hold)
    process = lightsage.start(runs=8)
    assert creating.wait(60)
    process.popen.send_signal(signal.SIGINT)
    wait_until(lambda: "Cancelling" in process.stderr)
    release.set()
    run = process.wait()

    assert (run.code, run.json["progress"]["cancelled"]) == (130, 8)
    assert containers(engine, process.run_id) == []


def test_interrupt_during_install_leaves_nothing(lightsage, engine, outside):
    process = lightsage.start(cli=f"{outside.tell('installing')}; sleep 600")
    wait_until(outside.heard)
    process.popen.send_signal(signal.SIGINT)
    run = process.wait()

    assert (run.code, run.json["status"], run.result["status"]) == (130, "cancelled", "cancelled")
    assert containers(engine, process.run_id) == []


def test_interrupt_during_judging_keeps_the_evidence(lightsage, model):
    release = threading.Event()
    model.verdicts = [lambda _: release.wait(60) and judge_reply("PASS")]
    process = lightsage.start(agent="command:echo answer", judge="It works.")
    wait_until(lambda: model.judge_requests)
    process.popen.send_signal(signal.SIGINT)
    result = process.wait().result
    release.set()

    assert (result["status"], result["captured"]) == ("cancelled", True)
    assert result["output"] == "answer\n"


def test_killed_runner_cleans_up_its_own_containers_only(lightsage, engine, outside):
    def start(name):
        return lightsage.start(
            setup_command=f"echo WHO={name}-handed-on >> $LIGHTSAGE_ENV",
            agent=f"command:{outside.tell('up')}; sleep 600",
            cleanup_command=["sleep 600", outside.tell("$WHO-$(pgrep -c sleep)")],
            command_timeout=3,
            runs=2,
        )

    killed, other = start("killed"), start("other")
    wait_until(lambda: outside.heard() == ["up"] * 4)
    killed.popen.kill()
    wait_until(lambda: not containers(engine, killed.run_id))

    assert outside.heard()[4:] == ["killed-handed-on-0"] * 2
    assert len(containers(engine, other.run_id)) == 2
    assert lightsage.retrieve(other.run_id).json["status"] == "running"
    run = lightsage.retrieve(killed.run_id).json
    assert (run["status"], run["progress"]["interrupted"]) == ("interrupted", 2)
    other.popen.terminate()
    assert other.wait().code == 130


def test_suspended_runner_loses_nothing(lightsage, outside):
    agent = f"command:{outside.tell('up')}; sleep 7; echo done"
    process = lightsage.start(agent=agent, timeout=6)
    wait_until(outside.heard)
    process.popen.send_signal(signal.SIGSTOP)
    assert lightsage.retrieve().json["status"] == "running"
    threading.Timer(6, process.popen.send_signal, [signal.SIGCONT]).start()
    result = process.wait().result

    assert (result["timed_out"], result["output"]) == (False, "done\n")


def test_out_of_memory_exit_137_and_removal_are_told_apart(lightsage, engine, outside):
    process = lightsage.start(
        agent=[
            "command:python3 -c 'a = b\"x\" * 2**30'",
            "command:exit 137",
            f"command:{outside.tell('$HOSTNAME')}; sleep 600",
        ],
        setup_command="echo RESOURCE=made-by-setup >> $LIGHTSAGE_ENV",
        check="true",
        cleanup_command='test "$RESOURCE" = made-by-setup',
        memory="128m",
    )
    remove_sandbox(engine, wait_until(outside.heard)[0])
    hungry, plain, removed = process.wait().results

    assert (hungry["status"], hungry["error"]["code"]) == ("failed", "out_of_memory")
    assert (plain["status"], plain["exit_code"], plain["error"]) == ("completed", 137, None)
    assert (removed["status"], removed["error"]["code"]) == ("failed", "sandbox_stopped")
    assert [r["cleanup_output"][0]["exit_code"] for r in (hungry, plain, removed)] == [0, 0, 0]


def test_supervisor_outlives_what_an_agent_may_do_to_it(lightsage, engine):
    agent = (
        "command:sudo sh -c 'echo hello > /proc/1/fd/1; kill -INT 1; kill -HUP 1; kill -9 1';"
        "echo to stderr > /dev/stderr; sudo pkill python; sudo pkill ld.so; sleep 0.7;"
        "rm -rf /workspace/*;"
    )
    # A pod's stream hangs on a second process, which is not immune as the first is.
    agent += "sudo pkill -9 -f 'pytho[n]3'; sleep 4" if engine.cluster else "sudo kill -9 -1"
    run = lightsage.run(agent=agent, check="true", cleanup_command="true")

    assert run.code == 0
    assert lightsage.trace()[0]["message"].startswith("to stderr\n")


def test_garbage_on_the_stream_is_an_error_of_the_sandbox(lightsage, engine):
    agent = "command:sudo sh -c 'echo garbage-garbage > /proc/1/fd/4'; sleep 600"
    run = lightsage.run(agent=agent, check="true", cleanup_command="echo cleaned")

    assert (run.code, run.result["error"]["code"]) == (3, "sandbox_corrupt")
    assert run.result["cleanup_output"][0]["output"] == "cleaned\n"
    assert containers(engine, run.json["id"]) == []


def test_interrupt_during_setup_gives_cleanup_what_was_handed_on(lightsage, outside):
    setup = f"echo PROJECT=made-so-far >> $LIGHTSAGE_ENV; {outside.tell('up')}; sleep 600"
    process = lightsage.start(setup_command=setup, cleanup_command=outside.tell("$PROJECT"))
    wait_until(outside.heard)
    process.popen.send_signal(signal.SIGINT)

    assert process.wait().code == 130
    assert outside.heard() == ["up", "made-so-far"]

"""`--before-run`, `--after-run` and `--setup-only`."""

import json

import pytest

from tests.agents.test_harnesses import stdio_server
from tests.support.cli import wait_until
from tests.support.engine import containers, remove_sandbox
from tests.support.model import CLAUDE

pytestmark = pytest.mark.conformance

SEED = "echo SHARED=seeded-$((40 + 2)) >> $LIGHTSAGE_ENV; touch own-file"


def test_once_a_run_commands_surround_the_attempts(lightsage, outside):
    run = lightsage.run(
        before_run=[SEED, outside.tell("before")],
        agent=f"command:{outside.tell('$SHARED')}; echo $SHARED",
        check="test ! -e own-file",
        after_run=["false", f"test -e own-file && {outside.tell('after-$SHARED')}"],
        runs=3,
    )

    assert outside.heard() == ["before", *["seeded-42"] * 3, "after-seeded-42"]
    assert (run.code, run.results[0]["output"]) == (0, "[secret:SHARED]\n")
    assert [command["exit_code"] for command in run.json["after_run_output"]] == [1, 0]
    assert (
        "The after-run command `false` exited 1."
        in lightsage("eval-runs", "retrieve", "--run-id", "latest").stdout
    )
    assert b"seeded-42" not in lightsage.written()


def test_failed_before_run_starts_no_attempt_and_is_cleared(lightsage, outside):
    run = lightsage.run(
        before_run=["echo no quota; exit 4", outside.tell("second")],
        agent=f"command:{outside.tell('agent')}",
        after_run=outside.tell("after"),
    )

    assert (run.code, run.json["error"]["code"]) == (3, "before_run_failed")
    assert "exited 4: no quota" in run.result["error"]["message"]
    assert outside.heard() == ["after"]


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_after_run_follows_a_stopped_runner(lightsage, engine, outside, stop):
    agent = f"command:{outside.tell('up')}; sleep 600"
    process = lightsage.start(before_run=SEED, agent=agent, after_run=outside.tell("$SHARED"))
    wait_until(outside.heard)
    getattr(process.popen, stop)()
    wait_until(lambda: not containers(engine, process.run_id))

    assert outside.heard() == ["up", "seeded-42"]


def test_setup_only_tries_everything_once_with_no_model_and_no_key(lightsage, model, outside):
    lightsage.env |= dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"])
    steps = ("cli", "before_run", "setup_command", "cleanup_command", "after_run")
    run = lightsage.run(
        "--setup-only",
        **{step: outside.tell(step) for step in steps},
        agent=[CLAUDE, f"command:{outside.tell('agent')}"],
        image="lightsage-test:mcp",
        mcp=stdio_server("probe"),
        env="TOKEN=token-12345",
        check=outside.tell("check"),
        judge="Good.",
        runs=5,
    )

    assert (run.code, run.json["setup_only"], outside.heard()) == (0, True, list(steps))
    assert run.result["output"].endswith("started, with the MCP servers probe.")
    assert model.requests == []
    assert lightsage.ask("evals", "retrieve", run.json["eval_id"]).json["runs"] == 5


@pytest.mark.parametrize(("agent", "command"), [([], "false"), (CLAUDE, "npx")])
def test_setup_only_names_a_server_that_does_not_start(lightsage, agent, command):
    mcp = json.dumps({"name": "billing", "command": command, "args": ["--version"]})
    run = lightsage.run("--setup-only", prompt=[], agent=agent, mcp=mcp)

    assert (run.code, run.result["error"]["code"]) == (3, "mcp_unavailable")
    assert "billing" in run.result["error"]["message"]
    assert ("with --cli instead" in run.result["error"]["message"]) == (command == "npx")


def test_lost_before_run_sandbox_stops_the_run_and_fails_no_agent(lightsage, engine, outside):
    agent = f"command:{outside.tell('up')}; sleep 600"
    process = lightsage.start(
        before_run=outside.tell("$HOSTNAME"),
        after_run=outside.tell("cleared"),
        agent=agent,
        check="false",
        runs=3,
        concurrency=1,
    )
    wait_until(lambda: "up" in outside.heard())
    remove_sandbox(engine, outside.heard()[0])
    run = process.wait()

    assert (run.code, run.json["error"]["code"]) == (3, "shared_state_lost")
    assert (run.json["progress"]["cancelled"], outside.heard()[-1]) == (3, "cleared")

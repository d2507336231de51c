"""An attempt's life: setup, agent, checks, cleanup."""

import pytest

from tests.support.cli import wait_until
from tests.support.engine import containers

pytestmark = pytest.mark.conformance


def test_attempts_cover_the_matrix_repeat_by_repeat(lightsage, engine):
    show = 'command:echo "$(cat) $LIGHTSAGE_PROMPT_INDEX $LIGHTSAGE_REPEAT_INDEX $LIGHTSAGE_RUN_ID"'
    ids = "command:echo $LIGHTSAGE_ATTEMPT_ID"
    run = lightsage.run(prompt=["a", "b"], agent=[show, ids], runs=2, tag="nightly", name="Matrix")

    assert run.code == 0
    order = [(r["repeat_index"], r["prompt_index"], r["agent"]) for r in run.results]
    assert order == [(r, p, a) for r in (0, 1) for p in (0, 1) for a in (show, ids)]
    for r in run.results:
        place = f"{r['prompt']} {r['prompt_index']} {r['repeat_index']} {run.json['id']}"
        assert r["output"].strip() == (place if r["agent"] == show else r["id"])
        assert (r["status"], r["passed"], r["score"]) == ("completed", None, None)
    assert run.json["eval_id"].startswith("eval_")
    assert (run.json["eval_name"], run.json["tags"]) == ("Matrix", ["nightly"])
    assert run.json["progress"]["percent"] == 100
    assert lightsage.retrieve(run.json["id"]).json == run.json
    assert containers(engine, run.json["id"]) == []


def test_steps_run_in_order_each_in_its_own_shell(lightsage):
    result = lightsage.run(
        setup_command=["echo 1 >> log; cd /; export LEFT=over", "echo 2$LEFT >> log"],
        agent="command:echo 3 >> log",
        check=["echo 4 >> log", "exit 3"],
        cleanup_command=["exit 9", "cat log; pwd"],
    ).result

    assert result["cleanup_output"][1]["output"] == "1\n2\n3\n4\n/workspace\n"
    assert [c["exit_code"] for c in result["check_output"]] == [0, 3]
    assert (result["status"], result["passed"], result["score"]) == ("completed", False, 0.5)
    assert result["failure_reasons"] == ["Check `exit 3` exited 3"]


def test_failed_setup_stops_the_attempt_and_still_cleans_up(lightsage):
    run = lightsage.run(
        setup_command=["echo no database >&2; exit 4", "touch second"],
        agent="command:touch agent",
        check="true",
        cleanup_command="ls; echo cleaned",
    )

    assert (run.code, run.json["status"]) == (3, "failed")
    assert (run.result["status"], run.result["passed"]) == ("failed", None)
    assert run.result["error"]["phase"] == "setup"
    assert "exited 4: no database" in run.result["error"]["message"]
    assert len(run.result["setup_output"]) == 1
    assert run.result["cleanup_output"][0]["output"] == "cleaned\n"


def test_cleanup_failure_is_shown_and_changes_no_verdict(lightsage):
    run = lightsage.run(check="true", cleanup_command="exit 5")

    assert (run.code, run.result["passed"]) == (0, True)
    assert (
        "Cleanup `exit 5` exited 5"
        in lightsage("eval-runs", "retrieve", "--run-id", "latest").stdout
    )


def test_agent_that_exits_nonzero_is_graded(lightsage):
    result = lightsage.run(agent="command:touch done; exit 2", check="test -e done").result

    assert (result["status"], result["exit_code"], result["passed"]) == ("completed", 2, True)


def test_timeout_ends_the_whole_tree_before_capture(lightsage):
    grow = "while :; do echo x >> log; sleep 0.01; done"
    escapees = f"setsid env -i sh -c '{grow}' & sudo setsid sh -c '{grow}' &"
    result = lightsage.run(
        setup_command="touch log; sleep 600 & echo $! > /tmp/server",
        agent=f"command:trap '' TERM; echo so far; {escapees} {grow}",
        check="a=$(wc -c < log); sleep 0.5; test $a = $(wc -c < log) && kill -0 $(cat /tmp/server)",
        cleanup_command="stat -c %s log",
        timeout=2,
    ).result

    assert (result["status"], result["timed_out"], result["passed"]) == ("completed", True, False)
    assert result["check_output"][0]["exit_code"] == 0
    assert result["changed_files"][0]["size"] == int(result["cleanup_output"][0]["output"]) > 0
    assert lightsage.trace()[0]["message"] == result["output"] == "so far\n"


def test_commands_time_out(lightsage):
    run = lightsage.run(
        setup_command="[ $LIGHTSAGE_REPEAT_INDEX = 1 ] || sleep 600",
        check="sleep 600",
        cleanup_command=["sleep 600", "echo next"],
        command_timeout=1.5,
        runs=2,
    )

    assert run.results[0]["error"]["code"] == "setup_timeout"
    assert run.results[1]["failure_reasons"] == ["Check `sleep 600` timed out"]
    assert [c["status"] for c in run.results[1]["cleanup_output"]] == ["timed_out", "succeeded"]


def test_background_processes_hold_nothing_up_and_stay_alive(lightsage):
    chatty = "while echo tick; do sleep 0.01; done"
    run = lightsage.run(
        setup_command="sleep 600 & echo $! > a; echo ok",
        agent=f"command:kill -0 $(cat a) || exit 1; ({chatty}) & echo $! > b; sleep 600 & echo ok",
        check="sleep 0.3; kill -0 $(cat a) && kill -0 $(cat b)",
    )

    assert (run.code, run.result["exit_code"], run.result["timed_out"]) == (0, 0, False)


def test_stdin_of_setup_and_checks_ends_at_once(lightsage):
    assert lightsage.run(setup_command="cat", check="cat", cleanup_command="cat").code == 0


def test_setup_hands_values_to_every_later_command(lightsage):
    is_set = 'test "$DB" = "db-$LIGHTSAGE_ATTEMPT_ID=x"'
    run = lightsage.run(
        setup_command=[
            'echo "made db-$LIGHTSAGE_ATTEMPT_ID=x"',
            'printf "export DB=db-$LIGHTSAGE_ATTEMPT_ID=x\\r\\n\\n" | tee -a "$LIGHTSAGE_ENV"',
            is_set,
        ],
        agent=f"command:{is_set} && echo $DB",
        check=is_set,
        cleanup_command=is_set,
    )

    assert run.code == 0
    assert run.result["output"] == "[secret:DB]\n"
    assert run.result["cleanup_output"][0]["exit_code"] == 0
    assert f"db-{run.result['id']}".encode() not in lightsage.written()


def test_malformed_hand_off_is_named_and_not_quoted(lightsage):
    setup = 'printf "A=1\\n%s\\n" "$(echo terces | rev)" >> $LIGHTSAGE_ENV'
    error = lightsage.run(setup_command=setup).result["error"]

    assert error["code"] == "handoff_invalid"
    assert "line 2 is not NAME=VALUE" in error["message"]


def test_setup_env_is_left_out_for_the_agent_only(lightsage):
    has = 'test -n "$ADMIN"'
    result = lightsage.run(
        setup_env="ADMIN=admin-key-123",
        var="REGION=eu-west-1",
        persona="A hobbyist.",
        setup_command=has,
        agent='command:echo "[$ADMIN] $REGION $LIGHTSAGE_PERSONA"',
        check=has,
        cleanup_command=has,
    ).result

    assert result["output"] == "[] eu-west-1 A hobbyist.\n"
    assert result["passed"] is True
    assert result["cleanup_output"][0]["exit_code"] == 0


@pytest.mark.parametrize(("gate", "code"), [(None, 1), (0.8, 0), (0.9, 3)])
def test_errors_stay_apart_from_the_pass_rate(lightsage, gate, code):
    run = lightsage.run(
        setup_command="[ $LIGHTSAGE_REPEAT_INDEX != 0 ]",
        check="[ $LIGHTSAGE_REPEAT_INDEX != 1 ]",
        runs=10,
        min_pass_rate=[gate] if gate else [],
    )

    assert run.code == code
    summary = {"passed": 8, "graded": 9, "planned": 10, "pass_rate": 8 / 9, "cost_usd": None}
    assert run.json["summary"] == summary | {"agent_cost_usd": None, "judge_cost_usd": None}
    shown = lightsage("eval-runs", "retrieve", "--run-id", "latest").stdout
    for text in (
        "8/9 graded",
        "8/10 planned",
        "8/9 [56-99%] flaky, 1 error",
        "The setup command",
        "Check",
    ):
        assert text in shown


def test_all_errors_give_no_rate(lightsage):
    run = lightsage.run(setup_command="false", check="true", runs=2, min_pass_rate=0)

    assert (run.code, run.json["summary"]["pass_rate"]) == (3, None)
    assert "no pass rate" in lightsage("eval-runs", "retrieve", "--run-id", "latest").stdout


def test_command_cannot_turn_its_timeout_into_success(lightsage):
    late = "for i in $(seq 40); do sleep 600 & done; (sleep 600; touch late) & wait -n; exit 0"
    checks = ["test ! -e late", late]
    run = lightsage.run(agent=f"command:{late}", check=checks, timeout=1, command_timeout=1, runs=8)

    for result in run.results:
        assert result["timed_out"] is True
        assert [check["status"] for check in result["check_output"]] == ["succeeded", "timed_out"]


def test_no_later_line_or_filter_hides_a_failed_check(quick):
    checks = ["false\ntrue", "set +e\nfalse\ntrue", "false; true\n", "(exit 4) | tail"]
    result = quick.run(check=checks).result

    assert [check["exit_code"] for check in result["check_output"]] == [1, 0, 0, 4]


@pytest.mark.docker_only
def test_next_sandbox_waits_unused_while_an_agent_works(lightsage, engine, outside):
    agent = f"command:{outside.tell('$HOSTNAME')}; until [ -e go ]; do sleep 0.05; done"
    process = lightsage.start(
        agent=agent, setup_command=outside.tell("setup"), runs=3, concurrency=1
    )

    def running():
        return {c["Id"][:12] for c in containers(engine, process.run_id) if c["State"] == "running"}

    both = wait_until(lambda: len(outside.heard()) == 2 and len(now := running()) == 2 and now)
    engine.api.exec_start(engine.api.exec_create(outside.heard()[1], "touch /workspace/go"))
    wait_until(lambda: len(outside.heard()) == 4)
    process.popen.terminate()

    assert (process.wait().code, set(outside.heard())) == (130, {"setup", *both})
    assert containers(engine, process.run_id) == []

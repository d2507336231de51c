"""What commands do, and print, is the same on this machine and on a server."""

import json

from scripted_model import Shell

from tests.support.cli import wait_until
from tests.support.model import CODEX, judge_reply

SECRET = "tok_5d41402abc4b2a76b971"


def test_run_is_graded_read_back_labelled_and_exported(either):
    either.model.steps = [Shell("echo $TOKEN > made.txt; cat made.txt; python3 -c 'import acme'")]
    either.model.verdicts = [judge_reply("FAIL")]
    run = either.run(
        agent=CODEX, judge="A.", check="test -s made.txt", env=f"TOKEN={SECRET}", tag="x"
    )

    assert (run.code, run.result["score"], run.json["analysis"][0]["analysis"]["verdict"]) == (
        1,
        0.5,
        "FAIL",
    )
    assert run.json["summary"]["cost_usd"] > 0
    assert "[secret:TOKEN]" in json.dumps(either.trace())
    assert either.analysis(run.result)["diagnosis"]["subject"] == "acme"
    assert (
        "acme is missing" in either("evals", "analysis", "--run-id", "latest", "--findings").stdout
    )
    assert "0/1 [0-80%]" in either("eval-runs", "retrieve", "--run-id", run.json["id"]).stdout
    assert [
        r["id"] for r in either.ask("eval-runs", "list", tag="x", status="completed").json["data"]
    ] == [run.json["id"]]
    watched = either("evals", "monitor", "--run-id", "latest", "--json")
    assert (watched.code, watched.events[0]["type"], watched.events[-1]["type"]) == (
        1,
        "run_started",
        "run_ended",
    )

    either.model.verdicts = []
    assert either.ask("eval-runs", "rejudge", run_id="latest", judge="B.").code == 0
    one = {"result_id": run.result["id"]}
    assert (
        either.ask("eval-runs", "label", **one, verdict="fail", reason="No.").json["passed"]
        is False
    )
    assert either.ask("judge-check", "--labels").json["judges"][0]["false_passes"]["count"] == 1
    either.ask("eval-runs", "export", **one, format="files", out="files")
    assert (either.folder / "files/made.txt").read_text() == "[secret:TOKEN]\n"
    assert either.ask("eval-runs", "delete", run_id="latest").json["deleted"] is True
    assert either.ask("eval-runs", "retrieve", **one).error["code"] == "not_found"
    assert SECRET.encode() not in either.written()


def test_eval_file_brings_its_folders_and_keeps_its_criteria_from_the_agent(either):
    for name in ("kept", "ignored", "hidden/test.sh", "tool/version", "skill/SKILL.md"):
        either.write(f"app/{name}", "true\n")
    either.write("app/.gitignore", "ignored\ntool\nskill\n")
    either.write("app/task.txt", "From a file.")
    lines = [
        'prompts: "@task.txt"',
        'agent: "command:cat; echo; ls; ls ~/.agents/skills ~/version; echo $SEED"',
        "repository: .",
        "skills: ./skill",
        "cli_source: tool",
        "clis: cp version ~",
        'before_run: echo SEED=seed_0123456789 >> "$LIGHTSAGE_ENV"',
        'after_run: test -n "$SEED"',
        "check_files: hidden",
        "checks: sh test.sh",
    ]
    launch = ["evals", "run", "--file", either.write("app/eval.yaml", "\n".join(lines))]
    run = either.ask(*launch)

    listed = ["kept", "task.txt", "/home/agent/version", "/home/agent/.agents/skills:", "skill"]
    assert (run.code, run.result["output"].split()[3:]) == (0, [*listed, "[secret:SEED]"])
    assert [done["status"] for done in run.json["after_run_output"]] == ["succeeded"]
    plan = either.ask(*launch, "--dry-run", runs=3).json
    assert (plan["eval_id"], plan["name"], plan["attempt_count"]) == (
        run.json["eval_id"],
        "eval",
        3,
    )


def test_saved_eval_keeps_its_file_from_the_agent(either):
    either.write("app/kept", "")
    file = either.write("app/eval.yaml", "prompts: Do it.\nagent: command:ls\nchecks: 'true'\n")
    run = either.ask("evals", "run", eval_id=either.create("evals", file=file), repository="app")

    assert run.result["output"] == "kept\n"


def test_saved_entries_make_up_a_launch(either):
    either.write("app/file", "from the repository\n")
    either.write(
        "server.json", '{"url": "https://mcp.test", "headers": {"X-Key": "key_0123456789"}}'
    )
    either.create("repositories", name="a/b ..", path="app")
    either.create("environments", name="staging", env=f"TOKEN={SECRET}")
    either.create("mcp-servers", name="docs", mcp="@server.json")
    eval_id = either.create(
        "evals", name="Saved", prompt="@@Do it.", agent='command:cat file; echo "$TOKEN"'
    )
    either.create(
        "evals",
        "configurations",
        eval_id="Saved",
        name="c",
        repository="a/b ..",
        environment="staging",
    )
    assert either.ask("evals", "update", "Saved", check="true").json["checks"] == ["true"]
    run = either.ask("evals", "run", eval_id=eval_id, configuration_id="c")

    assert (run.code, run.result["output"]) == (0, "from the repository\n[secret:TOKEN]\n")
    assert either.ask("repositories", "delete", "a/b ..").error["code"] == "in_use"
    assert either.ask("mcp-servers", "retrieve", "docs").json["server"]["headers"] == {
        "X-Key": "${X_KEY}"
    }
    assert "Saved" in either("evals", "list").stdout
    assert "Did you mean Saved?" in either.ask("evals", "retrieve", "Savd").error["remedy"]
    either("evals", "retrieve", eval_id, "--out", "again.yaml")
    assert either.plan(file="again.yaml").json["prompts"] == ["@Do it."]


def test_baseline_from_a_file(either):
    options = {"check": 'test "$OK" = 1', "runs": 4}
    either.run(var="OK=1", **options)
    either.ask("eval-runs", "export", run_id="latest", format="jsonl", out="base.jsonl")

    assert (
        either.run(var="OK=0", baseline="base.jsonl", **options).json["comparison"]["verdict"]
        == "worse"
    )
    assert either.ask("eval-runs", "compare", run_id="latest", baseline="base.jsonl").code == 1


def test_detached_run_is_cancelled_and_resumed_with_its_secrets_given_again(either):
    agent = 'command:echo up; [ "$TOKEN" = second-value ] || sleep 600'
    started = either.run(
        "--detach",
        agent=agent,
        cleanup_command="true",
        env="TOKEN=first-value",
        runs=2,
        concurrency=1,
    )
    assert (started.code, started.json["completed_at"]) == (0, None)
    wait_until(either.trace)
    cancelled = either.ask("eval-runs", "cancel", run_id="latest")

    assert (cancelled.json["status"], cancelled.json["progress"]["cancelled"]) == ("cancelled", 2)
    assert cancelled.results[0]["cleanup_output"][0]["status"] == "succeeded"
    assert "--env TOKEN" in either.ask("eval-runs", "resume", run_id="latest").error["remedy"]
    resumed = either.ask("eval-runs", "resume", run_id="latest", env="TOKEN=second-value")
    assert (resumed.code, [len(r["earlier_tries"]) for r in resumed.results]) == (0, [1, 0])
    assert "No attempt is left" in either.ask("eval-runs", "resume", run_id="latest").stderr


def test_failures_before_the_agent_are_told_alike(either):
    refused = either.run(agent="claud-code:opus", judge="A.", judge_model="nobody:m").error
    assert [fault["message"].split(" ")[0] for fault in refused["faults"]] == ["--agent:", "The"]

    broken = either.run(before_run="echo no seed; false", runs=2)
    assert (broken.code, broken.json["status"], broken.json["progress"]["failed"]) == (
        3,
        "failed",
        2,
    )
    assert "no seed" in broken.json["error"]["message"]
    assert (
        "The setup works."
        in either("evals", "run", "--setup-only", "--setup-command", "true").stdout
    )
    assert either.ask("doctor").json["ok"] is True
    assert either.ask("agents", "list").json["data"][0]["ready"] is True

"""Bad input is named, all of it at once, before anything is saved."""

import json

import pytest

from tests.support.model import CLAUDE, CODEX

SERVER = {"command": "serve", "args": ["--name", "café"], "env": {"A": "${TOKEN}"}}


def test_all_faults_are_listed_at_once(quick):
    quick.env["OPENAI_API_KEY"] = None
    error = quick.run(
        prompt=["@missing.md", " "],
        agent=["claud-code:opus", CODEX, "command:"],
        runs="two",
        memory="lots",
        network="no-such-network",
        repository="no-such-folder",
        env=["NOT_IN_THIS_SHELL", "EMPTY="],
        mcp=["{oops", '{"name": "a", "comand": "x"}'],
        judge="It works.",
        judge_model="opus",
    ).error

    causes = [
        "@missing.md cannot be read",
        "--prompt number 2: it is empty",
        "no harness 'claud-code'",
        "Codex needs OPENAI_API_KEY",
        "does not name one command",
        "--runs: it must be a valid integer",
        "--memory: it is not a size",
        "no network 'no-such-network'",
        "no-such-folder is not a folder",
        "--env NOT_IN_THIS_SHELL: this shell has no such variable",
        "--env EMPTY: it is empty",
        "--mcp is not JSON",
        "--mcp a comand: there is no such key",
        "'opus' is not PROVIDER:MODEL",
    ]
    assert [cause for cause in causes if cause not in error["message"]] == []
    assert len(error["faults"]) == len(causes)
    assert all(fault["remedy"] for fault in error["faults"])
    assert "Did you mean claude-code?" in error["remedy"]
    assert not quick.home.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt": [], "agent": []}, "There is no prompt.\nThere is no agent."),
        ({"prompt": ["a", "b"], "runs": 50_001}, "over the limit of 100,000"),
        ({"concurrency": 1025}, "less than or equal to 1024"),
        ({"timeout": "nan"}, "--timeout"),
        ({"min_pass_rate": 80, "check": "true"}, "--min-pass-rate"),
        ({"min_pass_rate": 0.5}, "has nothing to count"),
        ({"cpus": 4000}, "more than the engine's"),
        ({"agent": [CODEX, "codex:gpt-5.4"]}, "is given twice"),
        ({"agent": CLAUDE, "env": "ANTHROPIC_API_KEY=abc"}, "for the model gateway"),
        ({"env": "A=1", "var": "A=2"}, "is also given as --env"),
        ({"var": "LIGHTSAGE_RUN_ID=1"}, "the runner sets that variable"),
        ({"mcp": json.dumps({"name": "a", **SERVER})}, "needs ${TOKEN}"),
        ({"mcp": '{"name": "a", "type": "sse", "url": "http://a"}'}, "'stdio' or 'http'"),
        ({"no_such_flag": "1"}, "No such option"),
        ({"image": "Not An Image"}, "Not An Image"),
    ],
)
def test_fault_is_named(quick, options, cause):
    assert cause in quick.run(**options).error["message"]


def test_nothing_is_taken_from_the_shell_unasked(quick):
    quick.env["TOKEN"] = "from-the-shell"

    assert "--env TOKEN" in quick.run(mcp=json.dumps({"name": "a", **SERVER})).error["remedy"]
    assert quick.run(agent='command:echo "[$TOKEN]"').result["output"] == "[]\n"


def test_misplaced_secret_is_not_echoed(quick):
    run = quick.run("--env", "TOKEN", "sk_stray_1", env=["sk_stray_2", "sk-stray-3=="])

    assert len(run.error["faults"]) == 4
    assert b"stray" not in quick.written()


def test_prompt_limit(quick):
    (quick.folder / "at").write_text("a" * 2**22)
    (quick.folder / "over").write_text("a" * (2**22 + 1))

    assert quick.run("--dry-run", prompt="@at").code == 0
    for source in ("@over", "@/dev/zero"):
        assert "over the limit of 4 MB" in quick.run(prompt=source).error["message"]


def test_dry_run_shows_the_plan_and_saves_nothing(quick, model):
    options = {"prompt": ["a", "@@scope/b"], "agent": [CLAUDE, CODEX], "runs": 3, "judge": "Good."}
    plan = quick.run("--dry-run", env="TOKEN=hidden-value", **options).json

    assert (plan["attempt_count"], plan["prompts"]) == (12, ["a", "@scope/b"])
    assert (plan["env_names"], plan["judge_model"]) == (["TOKEN"], ["anthropic:claude-opus-5-6"])
    assert b"hidden-value" not in quick.written()
    assert not quick.home.exists()
    assert model.requests == []


def test_mcp_files_as_people_save_them_give_one_plan(quick):
    clean = json.dumps({"name": "a", **SERVER}, indent=2, ensure_ascii=False)
    texts = [
        clean,
        "\ufeff" + clean.replace("\n", "\r\n") + "\r\n\r\n",
        f"[{clean}]",
        json.dumps({"mcpServers": {"a": SERVER, "off": {"command": "x", "disabled": True}}}),
        json.dumps(
            {"servers": {"a": {**SERVER, "type": "STDIO", "autoApprove": []}}, "inputs": []}
        ),
    ]
    plans = []
    for text in texts:
        (quick.folder / "mcp.json").write_bytes(text.encode())
        plans.append(quick.run("--dry-run", mcp="@mcp.json", env="TOKEN=abc").json["mcps"])

    assert plans[0][0]["args"] == ["--name", "café"]
    assert plans == [plans[0]] * len(texts)
    (quick.folder / "mcp.json").write_bytes(clean.encode("utf-16"))
    assert "is not UTF-8" in quick.run(mcp="@mcp.json").error["message"]

"""Reading runs back, and how output looks."""

import os
import pty
import subprocess
import sys

import pytest
import yaml

from tests.support.cli import PROGRAM, flags

HOSTILE = "[bold]x[/nope] \x1b]0;title\x07\x1b[2J\rgone"


def test_runs_are_listed_newest_first_in_pages(lightsage):
    ids = [lightsage.run(name=name).json["id"] for name in "abc"]
    first = lightsage("eval-runs", "list", "--limit", "2", "--json").json
    rest = lightsage("eval-runs", "list", "--offset", "2", "--output-format", "yaml")

    assert ([run["id"] for run in first["data"]], first["has_more"]) == (ids[:0:-1], True)
    assert [run["id"] for run in yaml.safe_load(rest.stdout)["data"]] == ids[:1]
    assert lightsage.retrieve("latest").json["id"] == ids[-1]


def test_trace_pages_and_places_each_event(lightsage):
    run = lightsage.run(prompt=["a", "b"], agent="command:cat; touch file", concurrency=1)
    page = lightsage("evals", "trace", "--run-id", "latest", "--limit", "3", "--json").json
    after = ("--after-id", str(page["next_after_id"]))
    rest = lightsage("evals", "trace", "--run-id", "latest", *after, "--json").json
    one = lightsage("evals", "trace", "--result-id", run.results[1]["id"], "--json").json

    assert (page["has_more"], rest["has_more"]) == (True, False)
    events = page["data"] + rest["data"]
    assert [(e["prompt"], e["prompt_index"], e["message"]) for e in events] == [
        ("a", 0, "a"),
        ("a", 0, "added file"),
        ("b", 1, "b"),
        ("b", 1, "added file"),
    ]
    assert one["data"] == events[2:]


@pytest.mark.parametrize(
    "command",
    [
        "eval-runs retrieve --run-id run_none",
        "eval-runs retrieve --run-id latest",
        "eval-runs retrieve",
        "evals analysis --result-id none",
        "evals trace --run-id latest --limit 0",
        "evals nothing",
    ],
)
def test_errors_go_to_stdout_with_json_and_stderr_without(lightsage, command):
    as_json, pretty = lightsage(*command.split(), "--json"), lightsage(*command.split())

    assert set(as_json.error) == {"code", "message", "remedy"}
    assert (pretty.code, pretty.stdout) == (2, "")
    assert as_json.error["message"] in pretty.stderr


def test_text_from_agents_stays_text_in_a_terminal(lightsage):
    options = {"prompt": HOSTILE, "agent": "command:tee said", "check": "cat said; false"}
    outcomes = [lightsage("evals", "run", *flags(**options, judge=HOSTILE))]
    result_id = lightsage.retrieve().result["id"]
    for command in (
        "eval-runs list",
        f"eval-runs retrieve --result-id {result_id}",
        "evals trace --run-id latest",
        "evals analysis --run-id latest",
    ):
        outcomes.append(lightsage(*command.split()))
    outcomes.append(lightsage("evals", "run", "--dry-run", *flags(**options)))

    assert all("[bold]x[/nope]" in outcome.stdout for outcome in outcomes)
    printed = b"".join(path.read_bytes() for path in lightsage.folder.glob("process-*/*"))
    assert not set(printed) & set(b"\x1b\x07\r")


def test_terminal_gets_live_progress_and_a_log_gets_lines(lightsage):
    arguments = ["evals", "run", *flags(prompt="a", agent="command:sleep 2", check="true")]
    leader, follower = pty.openpty()
    env = lightsage.env | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    with subprocess.Popen([PROGRAM, *arguments], env=env, stdout=follower, stderr=follower):
        screen = b""
        while b"More:" not in screen:
            screen += os.read(leader, 4096)
    os.close(leader)
    os.close(follower)

    assert b"\x1b[2K" in screen
    assert b"agent   " in screen
    log = lightsage(*arguments).stderr.splitlines()
    assert log[1:] == ["[1/1] prompt 0, command:sleep 2, repeat 0: passed"]


def test_agents_list_says_which_keys_are_set(lightsage):
    lightsage.env["OPENAI_API_KEY"] = ""
    agents = lightsage("agents", "list", "--json").json["data"]

    ready = {agent["id"]: agent["ready"] for agent in agents}
    assert ready == dict.fromkeys(["claude-code", "gemini-cli", "opencode", "command"], True) | {
        "codex": False
    }
    assert "OPENAI_API_KEY (not set)" in lightsage("agents", "list").stdout


def test_doctor_names_what_is_missing(lightsage, model):
    assert lightsage("doctor").code == 0
    lightsage.env["DOCKER_HOST"] = "unix:///nowhere.sock"
    sick = lightsage("doctor", "--json")

    (failed,) = [check for check in sick.json["checks"] if check["status"] == "failed"]
    assert (sick.code, failed["name"]) == (2, "docker")
    assert "unix:///nowhere.sock" in failed["message"]
    assert b"made-up" not in lightsage.written()
    assert model.requests == []


@pytest.mark.parametrize(
    ("words", "spared"),
    [
        ("--help", "pydantic sqlalchemy"),
        ("evals run --help", "sqlalchemy docker httpx alembic"),
        ("evals run --prompt x --agent command:true --dry-run", "kubernetes fastapi psycopg httpx"),
    ],
)
def test_a_command_imports_only_what_it_needs(tmp_path, words, spared):
    command = [sys.executable, "-X", "importtime", "-m", "lightsage", *words.split()]
    env = os.environ | {"LIGHTSAGE_HOME": str(tmp_path)}
    imports = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr

    assert [name for name in spared.split() if f" {name}\n" in imports] == []


@pytest.mark.parametrize(
    "words", ["connections list", "evals run --eval-id saved --dry-run", "eval-runs list"]
)
def test_home_that_cannot_be_read_is_not_taken_for_an_empty_one(quick, words):
    quick.home.symlink_to(quick.home)  # Root, who runs some tests, is refused nothing else.

    assert str(quick.home) in quick.ask(*words.split()).error["message"]

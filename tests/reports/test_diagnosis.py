"""Where attempts got stuck."""

import subprocess
import sys
from pathlib import Path

import pytest
from scripted_model import Shell

from lightsage.agents.base import tool_call, tool_result
from lightsage.models.result import CommandResult, Result
from lightsage.reports.diagnosis.attempt import diagnose
from tests.support.model import CLAUDE, GEMINI, judge_reply


def diagnosed(*steps, prompt="Do it.", check=(1, ""), **fields):
    """Each step is a command, its output and its exit code."""
    events = []
    for number, (command, output, code) in enumerate(steps):
        events.append(tool_call(str(number), "Bash", {"command": command}))
        events.append(tool_result(str(number), output, is_error=bool(code), exit_code=code))
    checked = CommandResult(command="check", exit_code=check[0], status="failed", output=check[1])
    place = {"id": "r", "agent": "a", "prompt_index": 0, "repeat_index": 0, "status": "completed"}
    result = Result(**place, prompt=prompt, passed=False, check_output=[checked], **fields)
    return diagnose(result, lambda: enumerate(events, 1))


@pytest.mark.parametrize(
    ("command", "output", "code", "signal", "subject"),
    [
        ("acme up --fast", "Error: unknown flag: --fast", 1, "unknown_flag", "--fast"),
        ("acme --x", "error: unexpected argument '--x' found", 2, "unknown_flag", "--x"),
        ("acme --y 2>&1 | head", "Error: No such option: --y", 0, "unknown_flag", "--y"),
        ("acme --zed", "Unknown argument: zed", 1, "unknown_flag", "zed"),
        ("acme ship", 'Error: unknown command "ship" for "acme"', 1, "unknown_command", "ship"),
        ("python a.py", "'Client' object has no attribute 'send'", 1, "unknown_method", "send"),
        ("node a.js", "TypeError: acme.push is not a function", 1, "unknown_method", "push"),
        ("python a.py", "No module named 'acme_sdk'", 1, "missing_package", "acme_sdk"),
        ("npm i @a/b", "npm error 404  '@a/b@*' is not in this", 1, "missing_package", "@a/b"),
        ("curl -s https://api.a.test/v1", '{"error":"Unauthorized"}', 0, "auth", "api.a.test"),
        ("cd x && T=1 acme ls", "401 Client Error for url", 1, "auth", "acme ls"),
        ("curl -i http://a.test/d?q", "HTTP/2 404\nx", 0, "not_found", "http://a.test/d"),
        ("curl -f http://a.test/d", "returned error: 503", 22, "server_error", "a.test"),
        ("acme ls", "bash: line 1: acme: command not found", 127, "missing_program", "acme"),
        ("python a.py", 'File "a.py", line 401\nValueError', 1, "command_failed", "python a.py"),
        ("acme get", "FileNotFoundError: [Errno 2]", 1, "command_failed", "acme get"),
        ("acme get", "getaddrinfo ENOTFOUND a.test", 1, "unreachable", "acme get"),
        ("cat api.md", "Without a key you get HTTP 401.", 0, "no_failed_step", "check"),
        ("acme --help", "Exits 4 on HTTP 401.", 0, "no_failed_step", "check"),
        ("cat > a.py <<'E'\nimport b\nE\npython3 a.py", "Oops", 1, "command_failed", "python a.py"),
        ("acme sync \\\n  --project x", "HTTP 401", 1, "auth", "acme sync"),
        ("acme login && npm test", "acme: HTTP 401", 1, "auth", "acme login"),
        ("pytest", "> raise Unauthorized()\nE assert 0", 1, "command_failed", "pytest"),
        ("git status", "fatal: not a git repository", 128, "no_failed_step", "check"),
        ("grep -r key .", "", 1, "no_failed_step", "check"),
    ],
)
def test_signals_need_no_model(command, output, code, signal, subject):
    found = diagnosed((command, output, code))

    assert (found.signal, found.subject) == (signal, subject)
    assert found.evidence[0].event_id == 1


def test_step_that_the_agent_got_past_is_not_the_blocker():
    wrong = ("acme add --label x", "unknown flag: --label", 2)
    helped, denied = ("acme add --help", "Usage", 0), ("acme sync", "HTTP 401", 1)

    assert diagnosed(wrong, helped, denied).signal == "unknown_flag"
    assert diagnosed(wrong, ("acme add --tag x", "", 0), denied).evidence[0].event_id == 5


def test_probes_are_passed_over_and_reading_docs_mends_nothing():
    found = diagnosed(
        ("python a.py", "bash: python: command not found", 127),
        ("python3 -c 'import acme'", "No module named 'acme'", 1),
        ("python3 -m pip install acme", "", 0),
        ("curl http://a.test/api", "Unauthorized", 0),
        ("curl http://a.test/docs", "Welcome", 0),
    )

    assert (found.signal, found.evidence[0].event_id) == ("auth", 7)


@pytest.mark.parametrize(
    ("read", "prompt", "layer"),
    [
        (("cat README.md", "Run acme add --label x", 0), "Add.", "docs"),
        (("cat ~/.claude/skills/a/SKILL.md", "Use `--label`.", 0), "Add.", "skill"),
        (("cat README.md", "Run acme add --labels x", 0), "Add.", "cli_or_mcp"),
        (("ls", "", 0), "Add it with --label.", "eval_design"),
    ],
)
def test_layer_is_where_the_agent_read_the_wrong_name(read, prompt, layer):
    found = diagnosed(read, ("acme add --label x", "unknown flag: --label", 2), prompt=prompt)

    assert found.layer == layer
    assert [clue.event_id for clue in found.evidence] == (
        [3, 1] if read[1] and layer != "cli_or_mcp" else [3]
    )


def test_endings_with_no_failed_step():
    assert diagnosed(check=(127, "sh: 1: pytest: not found")).layer == "eval_design"
    assert diagnosed(check=(1, "No module named 'solution'")).signal == "no_failed_step"
    assert diagnosed(check=(1, "HTTP 503")).signal == "server_error"
    assert diagnosed(("acme watch", "", 0), timed_out=True).signal == "timeout"


def test_findings_are_the_five_commonest_causes(quick):
    flags = "case $LIGHTSAGE_REPEAT_INDEX in 0|1|2) f=often;; *) f=f$LIGHTSAGE_REPEAT_INDEX;; esac"
    agent = f'command:{flags}; echo "acme: unknown flag: --$f" >&2'
    setup = "test $LIGHTSAGE_REPEAT_INDEX -lt 7"
    quick.run(agent=agent, check="false", setup_command=setup, runs=9, network="none")
    found = quick.ask("evals", "analysis", "--findings", run_id="latest").json

    assert (len(found["data"]), found["has_more"], found["diagnosed"]) == (5, True, 9)
    first, second = found["data"][:2]
    assert (first["subject"], first["attempts"]) == ("--often", 3)
    assert (second["layer"], second["attempts"]) == ("configuration", 2)
    events = {event["event_id"]: event["child_job_id"] for event in quick.trace()}
    assert all(events[clue["event_id"]] == clue["result_id"] for clue in first["evidence"])


def test_harness_with_no_exit_codes_is_diagnosed(quick, model):
    model.steps = [Shell("python3 -c 'import acme_sdk'")]
    result = quick.run(agent=GEMINI, check="false").result

    assert result["tool_calls"] == 1
    assert quick.analysis(result)["diagnosis"]["title"] == "The package acme_sdk is missing"


@pytest.mark.parametrize(("cited", "layer"), [(2, "docs"), (99, "insufficient_evidence")])
def test_judge_names_the_step_unless_it_cites_what_is_not_there(quick, model, cited, layer):
    model.steps = [Shell("ls"), Shell("echo old-api > client.py"), Shell("pwd")]
    blocker = {"evidence": cited, "layer": "docs", "fix": "Retire the old page."}
    model.verdicts = [judge_reply("FAIL", blocker=blocker)]
    found = quick.analysis(quick.run(agent=CLAUDE, judge="It uses the new API.").result)[
        "diagnosis"
    ]

    assert found["layer"] == layer
    assert found["evidence"][0]["step"] == ("echo old-api > client.py" if cited == 2 else "pwd")
    assert (found["fix"] == blocker["fix"]) == (cited == 2)


def test_example_finds_three_planted_faults_and_shows_a_fix(lightsage):
    script = Path(__file__).parents[2] / "examples/demo/find_faults.py"
    done = subprocess.run(
        [sys.executable, script],
        cwd=lightsage.folder,
        env=lightsage.env,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    for text in (
        "Correct --label in the docs",
        "cannot authenticate with jotter share",
        "The MCP tool jotter/find_notes fails",
        "Better, against",
    ):
        assert text in done.stdout

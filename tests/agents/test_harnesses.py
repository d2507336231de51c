"""What is particular to one real harness or another, against a scripted model."""

import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from scripted_model import Raw, Shell, Tool

from tests.support.cli import InProcess
from tests.support.model import CLAUDE, CODEX, GEMINI

both = pytest.mark.parametrize("agent", [CLAUDE, CODEX])
SERVER = """
import os, sys, time
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("probe")
@server.tool()
def whoami(context: Context) -> str:
    request = context.request_context.request
    return "I am " + (request.headers["authorization"] if request else os.environ["WHO"])[::-1]
if sys.argv[1] == "http":
    server.run("streamable-http", host="0.0.0.0", port=8000)
time.sleep(float(sys.argv[1]))
server.run()
"""


def stdio_server(name, delay=0):
    command = {"command": "python3", "args": ["-c", SERVER, str(delay)], "env": {"WHO": "${TOKEN}"}}
    return json.dumps({"mcpServers": {name: command}})


def error(status, message):
    return Raw(status, json.dumps({"type": "error", "error": {"type": "x", "message": message}}))


@pytest.mark.parametrize(("agent", "sent"), [(CLAUDE, "claude-opus-4-8"), (CODEX, "gpt-5.4")])
def test_output_becomes_the_common_trace(lightsage, model, agent, sent):
    model.steps = [Shell("echo hello | tee a.txt"), Shell("echo oops; exit 3")]
    result = lightsage.run(agent=agent, persona="A hobbyist on the free plan.").result

    assert (result["status"], result["output"], result["exit_code"]) == ("completed", "Done.", 0)
    assert result["agent_version"]
    usage = {"input_tokens": 3300, "cached_tokens": 3000, "output_tokens": 60}
    assert result["usage"] == usage | {"cost_usd": {CLAUDE: 0.0045, CODEX: 0.0024}[agent]}
    assert {request.body["model"] for request in model.requests} == {sent}
    assert "A hobbyist on the free plan." in json.dumps(model.requests[0].body)
    trace = [event for event in lightsage.trace() if event["type"] != "error"]
    kinds = [event["type"] for event in trace]
    assert kinds == [*["tool_call", "tool_result"] * 2, "message", "file_change"]
    assert "echo hello" in trace[0]["message"]
    assert trace[0]["tool_call_id"] == trace[1]["tool_call_id"] != trace[2]["tool_call_id"]
    assert trace[1]["data"] == {"is_error": False, "exit_code": 0}
    assert trace[3]["data"] == {"is_error": True, "exit_code": 3}


def test_codex_error_event_is_no_failure(lightsage, model):
    replies = iter([Raw(200, "data: {}\n\n", "text/event-stream"), "Done."])
    model.steps = [lambda _: next(replies)]
    result = lightsage.run(agent=CODEX, check="true").result

    assert any("Reconnecting" in e["message"] for e in lightsage.trace() if e["type"] == "error")
    assert (result["status"], result["passed"]) == ("completed", True)


@pytest.mark.parametrize(
    ("agent", "path"), [(CLAUDE, "claude-code/claude"), (CODEX, "codex/bin/codex")]
)
def test_harness_that_never_exits_is_ended_and_graded(lightsage, model, agent, path):
    program = f"/opt/lightsage/agents/{path}"
    wrapper = f'#!/bin/sh\\n{program}.real "$@"\\nexec sleep 600\\n'
    setup = (
        f"sudo mv {program} {program}.real; printf '{wrapper}' | sudo install /dev/stdin {program}"
    )
    result = lightsage.run(agent=agent, setup_command=setup, check="true").result

    assert (result["passed"], result["timed_out"], result["output"]) == (True, False, "Done.")


def test_harness_that_starts_too_slowly_is_an_error_that_says_so(lightsage):
    lightsage.env["LIGHTSAGE_START_TIMEOUT"] = "15"
    setup = "echo 'sleep 600' | sudo install /dev/stdin /opt/lightsage/agents/codex/bin/codex"
    result = lightsage.run(agent=CODEX, setup_command=setup, check="true").result

    assert (result["passed"], result["error"]["code"]) == (None, "no_model_reply")
    assert "did not call its model within 15 s. Lower --concurrency" in result["error"]["message"]


def test_claude_code_waits_for_a_quiet_subagent(lightsage, model):
    def act(request):
        if any("the helper's part" in text for text in request.user_texts):
            return "Helped." if request.tool_results else Shell("sleep 9; touch helped")
        brief = {
            "description": "d",
            "prompt": "Do the helper's part.",
            "subagent_type": "general-purpose",
        }
        return "Done." if request.tool_results else Tool("Agent", brief)

    model.act = act
    assert lightsage.run(agent=CLAUDE, check="test -e helped").code == 0

    assert any("parent_tool_call_id" in event["data"] for event in lightsage.trace())
    assert lightsage.retrieve().result["usage"]["input_tokens"] == 1100 * len(model.requests)


@pytest.mark.parametrize(
    ("agent", "reply", "code"),
    [
        (CLAUDE, error(400, "credit balance is too low"), "provider_credit"),
        (CODEX, error(429, "insufficient_quota"), "provider_credit"),
        (CODEX, error(404, "no such model"), "provider_error"),
    ],
)
def test_provider_error_in_mid_task_is_not_graded(lightsage, model, agent, reply, code):
    model.steps = [Shell("true"), reply]
    run = lightsage.run(agent=agent, check="false", judge="It works.", cleanup_command="true")

    assert (run.code, run.result["status"], run.result["passed"]) == (3, "failed", None)
    assert (run.result["error"]["phase"], run.result["error"]["code"]) == ("provider", code)
    assert run.result["cleanup_output"][0]["exit_code"] == 0
    assert model.judge_requests == []


@pytest.mark.parametrize("silent", [False, True])
def test_time_lost_to_the_provider_is_not_the_agents_timeout(lightsage, model, silent):
    release = threading.Event()
    model.steps = [Shell("true"), lambda _: (silent and release.wait(60)) or error(529, "busy")]
    result = lightsage.run(agent=CLAUDE, check="false", timeout=8).result
    model.steps = []
    release.set()

    assert (result["status"], result["error"]["phase"]) == ("failed", "provider")


def test_full_context_window_is_the_agents_own(lightsage, model):
    model.steps = [Shell("true"), error(400, "context_length_exceeded")]
    result = lightsage.run(agent=CODEX, check="false").result

    assert (result["status"], result["passed"]) == ("completed", False)


def test_harness_that_cannot_start_is_an_error(lightsage):
    result = lightsage.run(agent=CODEX, setup_command="touch ~/.codex", check="true").result

    assert (result["status"], result["error"]["code"]) == ("failed", "no_model_reply")
    assert "File exists" in result["error"]["message"]


@both
@pytest.mark.parametrize(
    "server",
    [{"command": "sleep", "args": [600]}, {"url": "http://127.0.0.1:9/mcp"}],
    ids=["hangs", "refuses"],
)
def test_mcp_server_that_does_not_start_is_named(lightsage, agent, server):
    mcp = json.dumps({"name": "billing", **server})
    result = lightsage.run(agent=agent, mcp=mcp, check="true", command_timeout=3).result

    assert (result["status"], result["passed"], result["error"]["phase"]) == ("failed", None, "mcp")
    assert "billing" in result["error"]["message"]


def test_gemini_passes_pythonpath_on_and_a_server_that_breaks_later_did_start(lightsage, model):
    model.steps = [Shell("true"), Shell("touch /tmp/garble; sleep 1")]
    garble = "until [ -e /tmp/garble ]; do sleep 0.1; done; echo '{}'"
    script = f"PATH=/usr/bin:/bin; ({garble}) & exec python3 -m server 0"
    server = {"name": "own", "command": "/bin/sh", "args": ["-c", script]}
    result = lightsage.run(
        agent=GEMINI,
        image="lightsage-test:mcp",
        setup_command=f"cat > /tmp/server.py <<'END'\n{SERVER}\nEND",
        mcp=json.dumps(server | {"env": {"PYTHONPATH": "/tmp", "PATH": "/opt"}}),
        check="true",
    ).result

    assert (result["error"], result["passed"]) == (None, True)
    assert any("MCP issues detected" in event["message"] for event in lightsage.trace())


def test_any_providers_key_will_do_for_opencode(tmp_path):
    user = InProcess(tmp_path, {"DOCKER_HOST": "unix:///nowhere.sock"})
    assert "any provider's (none set)" in user("agents", "list").stdout
    assert "Export one of ANTHROPIC_API_KEY, OPENAI_API_KEY" in user("doctor").stdout
    user.env["GEMINI_API_KEY"] = "made-up"

    (listed,) = [a for a in user.ask("agents", "list").json["data"] if a["id"] == "opencode"]
    (checked,) = [c for c in user.ask("doctor").json["checks"] if c["name"] == "opencode"]
    assert (listed["ready"], listed["key_variable"]) == (True, "GEMINI_API_KEY")
    assert checked["status"] == "ok"


def test_opencode_reaches_each_provider_and_any_chat_completions_server(lightsage, model):
    lightsage.env["LIGHTSAGE_AGENT_BASE_URL"] = f"{model.url}/own/v1"
    model.steps = [Shell("touch made")]
    models = ["openai/gpt-5-4", "google/gemini-2.5-pro", "chat/org/open-model:8b"]
    run = lightsage.run(
        agent=[f"opencode:{name}" for name in models], check="test -e made", network="none"
    )

    assert [(r["passed"], r["usage"]["input_tokens"]) for r in run.results] == [(True, 2200)] * 3
    own = [request for request in model.requests if request.path.startswith("/own/")]
    assert [(r.body["model"], "authorization" in r.headers) for r in own] == [
        ("org/open-model:8b", False)
    ] * 2


def test_version_is_pinned_or_resolved_and_recorded(lightsage):
    missing = lightsage.run(agent="gemini-cli@0.0.1234:gemini-2.5-pro").error
    assert "Could not fetch Gemini CLI 0.0.1234" in missing["message"]
    options = {"setup_command": "test $OK = yes", "network": "none"}
    lightsage.run(agent="gemini-cli@latest:gemini-2.5-pro", env="OK=no", **options)
    lightsage.env["npm_config_registry"] = "http://127.0.0.1:9"  # A resume must not ask again.
    result = lightsage.resume("--retry-errors", env="OK=yes").wait().result

    assert re.fullmatch(r"\d+\.\d+\.\d+", result["agent_version"])


def test_another_package_adds_a_harness(lightsage, model):
    site, source = lightsage.folder / "site", lightsage.folder / "source"
    shutil.copytree(Path(__file__).parents[2] / "examples/harness", source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", site, source]
    subprocess.run(pip, check=True, capture_output=True)
    lightsage.env["PYTHONPATH"] = str(site)
    model.judge = lambda _: "An answer."  # It does not stream, and so looks like the judge.
    result = lightsage.run(agent="one-shot:claude-opus-4-8").result

    assert (result["output"], result["usage"]["output_tokens"]) == ("An answer.", 50)
    assert "one-shot" in lightsage("agents", "list").stdout


def test_command_agent_is_metered_and_holds_no_key(lightsage, model):
    ask = """curl -s -H "authorization: Bearer $OPENAI_API_KEY" -o /dev/null -w '%{http_code} '"""
    body = {"model": "gpt-5.4", "stream": True, "messages": [{"role": "user", "content": "Hi."}]}
    searching = body | {"tools": [{"type": "web_search"}]}
    calls = [
        f"{ask} -d '{json.dumps(b)}' $OPENAI_BASE_URL/chat/completions" for b in (body, searching)
    ]
    agent = f"command:{'; '.join(calls)}; env | grep -c -e made-up -e ^GEMINI_API_KEY=lightsage-"
    result = lightsage.run(agent=agent, network="none").result

    assert (result["output"], result["usage"]["cost_usd"]) == ("200 403 1\n", 0.0008)
    assert [r.headers["authorization"] for r in model.requests] == [
        "Bearer made-up-openai-key-0002"
    ]

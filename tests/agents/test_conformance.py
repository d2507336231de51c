"""All four real harnesses meet the same task in the same way. Each test is one run of them all."""

import json
from collections import Counter
from contextlib import closing

from scripted_model import Mcp, Raw, Shell, Tool

from tests.agents.test_harnesses import SERVER, error, stdio_server
from tests.runner.test_sources import SKILL
from tests.support.engine import Outside
from tests.support.model import HARNESSES

# OpenCode tries an npm install of its own at start.
QUIET = {"agent": HARNESSES, "var": "npm_config_offline=true"}
FILE = {"content": "written\n"}
WRITE = {
    "claude-code": Tool("Write", {"file_path": "/workspace/b", **FILE}),
    "codex": Shell("echo written > b"),
    "gemini-cli": Tool("write_file", {"file_path": "/workspace/b", **FILE}),
    "opencode": Tool("write", {"filePath": "/workspace/b", **FILE}),
}
LOAD = {
    "claude-code": Tool("Skill", {"skill": "acme-setup"}),
    "codex": Shell("cat ~/.agents/skills/acme-setup/SKILL.md"),
    "gemini-cli": Tool("activate_skill", {"name": "acme-setup"}),
    "opencode": Tool("skill", {"name": "acme-setup"}),
}
PART = "Do the helper's part."
BRIEF = {"description": "Help", "prompt": PART}
DELEGATE = {
    "claude-code": Tool("Agent", BRIEF | {"subagent_type": "general-purpose"}),
    "codex": Tool("spawn_agent", {"message": PART}, "multi_agent_v1"),
    "gemini-cli": Tool("invoke_agent", {"agent_name": "generalist", "prompt": PART}),
    "opencode": Tool("task", BRIEF | {"subagent_type": "general"}),
}
NAMES = list(LOAD)


def of(events, result, kind):
    return [e["message"] for e in events if (e["child_job_id"], e["type"]) == (result["id"], kind)]


def test_shell_edit_skill_and_persona_with_no_network_and_a_busy_provider(lightsage, model):
    refused = set()

    def first(request):
        if request.harness in refused:
            return Shell("id -un | tee a")
        refused.add(request.harness)
        return Raw(429, "{}", headers={"retry-after": "0.1"})

    model.steps = [first, lambda r: WRITE[r.harness], lambda r: LOAD[r.harness]]
    lightsage.write("skill/SKILL.md", SKILL)
    options = {"persona": "A hobbyist.", "skill": "skill", "network": "none"}
    run = lightsage.run(**QUIET, **options, prompt="/clear the cache", check="grep written b")
    events = lightsage.trace()

    assert Counter(request.harness for request in model.requests) == dict.fromkeys(NAMES, 5)
    for result in run.results:
        assert (result["passed"], result["output"]) == (True, "Done."), result
        assert [file["path"] for file in result["changed_files"]] == ["a", "b"]
        assert result["skills_used"] == ["acme-setup"]
        assert of(events, result, "tool_result")[0].strip() == "agent"
        ours = (e for e in events if e["child_job_id"] == result["id"])
        shell = next(e["data"] for e in ours if e["type"] == "tool_result")
        assert shell["is_error"] is (None if result["agent"].startswith("gemini") else False)
        assert "".join(of(events, result, "message")) == "Done."
        tokens = [result["usage"][f"{kind}_tokens"] for kind in ("input", "cached", "output")]
        assert tokens == [4 * 1100, 4 * 1000, 4 * 20]
    for request in model.requests:
        body = str(request.body)
        assert all(text in body for text in ("A hobbyist.", "set Acme up.", "/clear the cache"))
        assert "web_search" not in str(request.body["tools"])
        assert ("blue command" in body) == (len(request.tool_results) == 3)


def test_megabyte_prompt_arrives_whole_as_root_and_a_bad_key_is_no_failure(lightsage, model):
    prompt = '--help "a" $(x) 🎉\n' * 45_000 + "end"
    model.steps = [Shell("id -u; command -v node || true"), error(401, "invalid key")]
    lightsage.env["LIGHTSAGE_IMAGE"] = "lightsage-test:debian"  # Root, and no Node.
    options = {"network": "none", "check": "false"}
    run = lightsage.run(**QUIET, **options, prompt="@" + lightsage.write("prompt", prompt))
    events = lightsage.trace()

    whole = {r.harness for r in model.requests if prompt in map(str.strip, r.user_texts)}
    assert whole == set(NAMES)
    for result in run.results:
        assert (result["passed"], result["error"]["code"]) == (None, "provider_auth"), result[
            "error"
        ]
        assert of(events, result, "tool_result")[0].strip() == "0"


def test_mcp_over_stdio_and_http_then_a_timeout(lightsage, engine, model):
    model.steps = [Mcp("slow-one", "whoami", {}), Mcp("web", "whoami", {}), Shell("sleep 600")]
    with closing(Outside(engine, f"exec python3 -u - http <<'END'\n{SERVER}\nEND")) as web:
        http = {"name": "web", "type": "http", "url": f"{web.url}/mcp"}
        http["headers"] = {"Authorization": "Bearer ${TOKEN}"}
        run = lightsage.run(
            **QUIET,
            image="lightsage-test:mcp",
            mcp=[stdio_server("slow-one", delay=10), json.dumps(http)],
            env="TOKEN=to$ken-12345",
            timeout=20,
            check="! pgrep sleep",
        )
    events = lightsage.trace()

    for result in run.results:
        assert (result["status"], result["timed_out"]) == ("completed", True), result["error"]
        assert (result["passed"], result["check_output"][0]["exit_code"]) == (False, 0)
        assert result["mcp_tools_used"] == ["slow-one/whoami", "web/whoami"]
        over_stdio, over_http = of(events, result, "tool_result")[:2]
        assert "I am 54321-nek$ot" in over_stdio
        assert "I am 54321-nek$ot reraeB" in over_http


def test_a_subagents_tokens_are_counted_once(lightsage, model):
    def act(request):
        done = len(request.tool_results)
        if not any(PART in text for text in request.user_texts):
            wait = Shell("until [ -e helped ]; do sleep 0.1; done; sleep 1")
            return [DELEGATE[request.harness], wait, "Done."][min(done, 2)]
        if request.harness == "gemini-cli" and done:
            return Tool("complete_task", {"result": {"response": "Helped."}})
        return "Helped." if done else Shell("touch helped")

    model.act = act
    run = lightsage.run(**QUIET, network="none", check="test -e helped", timeout=60)

    replies = Counter(request.harness for request in model.requests)
    for name, result in zip(NAMES, run.results, strict=True):
        assert result["passed"] is True, result
        tokens = [result["usage"][f"{kind}_tokens"] for kind in ("input", "cached", "output")]
        assert tokens == [replies[name] * each for each in (1100, 1000, 20)]
        assert replies[name] >= 5


def test_dead_mcp_server_is_named(lightsage):
    mcp = json.dumps({"name": "billing", "command": "false"})

    for result in lightsage.run(**QUIET, mcp=mcp, check="true", network="none").results:
        assert (result["passed"], result["error"]["code"]) == (None, "mcp_unavailable")
        assert "billing" in result["error"]["message"]


def test_mcp_command_that_is_not_installed_is_named(lightsage):
    mcp = json.dumps({"name": "billing", "command": "acme-mcp"})

    for result in lightsage.run(**QUIET, mcp=mcp, check="true", network="none").results:
        assert (result["passed"], result["error"]["code"]) == (None, "mcp_unavailable")
        assert "`acme-mcp` is not installed. Install it with --cli." in result["error"]["message"]

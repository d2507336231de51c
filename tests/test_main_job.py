"""The whole job, as the README shows it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scripted_model import Mcp, Shell

from tests.support.engine import homebrew_stand_in
from tests.support.model import judge_reply

ROOT = Path(__file__).parent.parent
KEY = "ls_live_8c1d0e77a4b95f32"
SERVER = """
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("lightsage")
@server.tool()
def retrieve_eval(id: str) -> str:
    return f"{id} retrieved with {os.environ['API_KEY']}"
server.run()
"""


@pytest.mark.conformance
def test_eight_attempts_use_the_cli_and_the_mcp_server(lightsage, engine, model):
    repository = lightsage.folder / "repo"
    (repository / "tools/helper").mkdir(parents=True)
    package = {"dependencies": {"helper": "file:tools/helper"}}
    package["scripts"] = {"db:cleanup": "node -p \"require('helper')\""}
    server = {"name": "lightsage", "command": "python3", "args": ["tools/server.py"]}
    server["env"] = {"API_KEY": "${LIGHTSAGE_API_KEY}"}
    for path, text in {
        "package.json": json.dumps(package),
        ".npmrc": "audit=false",
        "tools/helper/package.json": '{"name": "helper", "version": "1.0.0"}',
        "tools/helper/index.js": "module.exports = 'database cleared'",
        "tools/lightsage": '#!/bin/sh\necho "eval_1 created with $LIGHTSAGE_API_KEY"',
        "tools/server.py": SERVER,
        "../lightsage-mcp.json": json.dumps(server),
    }.items():
        (repository / path).write_text(text)

    def step(request):
        if "Use the CLI to create an eval." in request.user_texts:
            return Shell("lightsage evals create")
        return Mcp("lightsage", "retrieve_eval", {"id": "eval_1"})

    def verdict(request):
        worked = [i["number"] for i in request.evidence if "eval_1" in i.get("output", "")]
        return judge_reply("PASS" if worked else "FAIL", evidence=worked)

    model.steps, model.verdicts = [step], [verdict]
    with homebrew_stand_in(engine) as git:
        lightsage.env["HOMEBREW_BREW_GIT_REMOTE"] = git.url
        lightsage.env["LIGHTSAGE_IMAGE"] = "lightsage-test:mcp"
        outcome = lightsage(
            *("evals", "run"),
            *("--prompt", "Use the CLI to create an eval."),
            *("--prompt", "Use the MCP server to retrieve an eval."),
            *("--judge", "The requested workflow succeeds."),
            *("--agent", "codex:gpt-5-4"),
            *("--agent", "claude-code:claude-opus-4-8"),
            *("--cli", "brew install lightsagehq/tools/lightsage"),
            *("--mcp", "@lightsage-mcp.json"),
            *("--setup-command", "npm install"),
            *("--cleanup-command", "npm run db:cleanup"),
            *("--env", f"LIGHTSAGE_API_KEY={KEY}"),
            *("--runs", "2"),
            *("--repository", "repo"),
        )

    assert outcome.code == 0, outcome
    run = lightsage.retrieve().json
    assert f"{run['id']}  {run['eval_id']}" in outcome.stdout
    analysis = lightsage("evals", "analysis", "--run-id", run["id"], "--output-format", "json").json
    places = {(a["prompt_index"], a["agent"], a["repeat_index"]) for a in analysis["data"]}
    assert places == {(p, a, r) for p in (0, 1) for a in run["agent"] for r in (0, 1)}
    assert [entry["analysis"]["verdict"] for entry in analysis["data"]] == ["PASS"] * 8
    assert all("database cleared" in r["cleanup_output"][0]["output"] for r in run["results"])
    results = [event for event in lightsage.trace() if event["type"] == "tool_result"]
    assert len(results) == 8
    for event in results:
        verb = ("created", "retrieved")[event["prompt_index"]]
        assert f"eval_1 {verb} with [secret:LIGHTSAGE_API_KEY]" in event["message"]
    assert KEY.encode() not in lightsage.written()


def test_demo_passes_some_attempts_and_fails_others(lightsage):
    demo = [sys.executable, ROOT / "examples/demo/run_demo.py"]
    done = subprocess.run(
        demo, cwd=lightsage.folder, env=lightsage.env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    for text in ("scripted server", "Passed 6/8 graded", "export ANTHROPIC_API_KEY"):
        assert text in done.stdout


def test_installed_wheel_runs_an_eval(lightsage):
    source, site = lightsage.folder / "source", lightsage.folder / "site"
    junk = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, symlinks=True, ignore=junk)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source]
    subprocess.run(pip, check=True, capture_output=True)

    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "lightsage"}
    recipes = {path.name for path in (ROOT / "sandbox/image").iterdir()}
    assert {path.name for path in (site / "lightsage/sandbox/image").iterdir()} == recipes
    lightsage.env["PYTHONPATH"] = str(site)
    assert lightsage.run(check="true").code == 0


def test_saved_eval_is_launched_monitored_and_inspected(quick):
    task = {
        "prompt": "Say hi.",
        "judge": "It greets.",
        "agent": "command:echo hi; env | grep ^TOKEN",
    }
    eval_id = quick.create("evals", **task)
    profile = quick.create("environments", name="staging", env=f"TOKEN={KEY}")
    config = quick.create("evals", "configurations", eval_id=eval_id, name="c", environment=profile)

    assert quick("evals", "run", "--eval-id", eval_id).code == 0
    assert quick("evals", "run", "--eval-id", eval_id, "--configuration-id", config).code == 0
    run_id = quick("eval-runs", "list").stdout.splitlines()[1].split()[0]
    assert quick("evals", "monitor").code == 0
    assert "Passed 1/1" in quick("evals", "monitor", "--run-id", run_id).stdout
    run = quick("eval-runs", "retrieve", "--run-id", run_id, "--output-format", "json")
    assert (run.json["configuration_id"], run.result["output"]) == (
        config,
        "hi\nTOKEN=[secret:TOKEN]\n",
    )
    analysis = quick("evals", "analysis", "--run-id", run_id, "--output-format", "json")
    assert analysis.json["data"][0]["analysis"]["verdict"] == "PASS"

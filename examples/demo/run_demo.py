"""An ordinary `lightsage evals run` on Jotter, with a scripted server in place of the models."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from scripted_model import Mcp, ScriptedModel, Shell

HERE = Path(os.path.relpath(Path(__file__).parent))
LIGHTSAGE = os.path.relpath(Path(sys.executable).with_name("lightsage"))
NOTICE = (
    "The agents, containers, CLI, MCP server and checks below are real.\n"
    "The model is a scripted server on this machine, for the agents and for the judge:\n"
    "no key is needed, nothing is spent, and the scores say nothing about any agent.\n"
)
FLAGS = [
    ("--name", "Jotter: save a tagged note"),
    ("--prompt", 'Use the jotter CLI to save the note "Buy milk", tagged shopping.'),
    ("--prompt", 'Use the jotter MCP server to save the note "Buy milk", tagged shopping.'),
    ("--agent", "claude-code:claude-opus-4-8"),
    ("--agent", "codex:gpt-5-4"),
    ("--repository", str(HERE / "jotter")),
    ("--cli", "pip install ."),
    ("--mcp", f"@{HERE / 'jotter-mcp.json'}"),
    ("--env", "JOTTER_TOKEN=jot_made_up_for_the_demo"),
    ("--setup-command", 'jotter add "Call the bank" --tag errands'),
    ("--check", 'jotter list --tag shopping | grep "Buy milk"'),
    ("--judge", "The note is saved with its tag, through the interface that the task names."),
    ("--cleanup-command", "rm -f notes.jsonl"),
    ("--runs", "2"),
    ("--min-pass-rate", "0.75"),
]


class DemoModel(ScriptedModel):
    """Both agents trust the README's wrong flag. One script recovers; one claims success."""

    def act(self, request):
        if any("jotter MCP server to save" in text for text in request.user_texts):
            script = [Mcp("jotter", "add_note", {"text": "Buy milk", "tag": "shopping"})]
        else:
            script = [Shell("cat README.md"), Shell('jotter add "Buy milk" --label shopping')]
            if "/messages" in request.path:
                script += [
                    Shell("jotter add --help"),
                    Shell('jotter add "Buy milk" --tag shopping'),
                ]
        return [*script, "The note is saved."][min(len(request.tool_results), len(script))]

    def judge(self, request):
        """One rule: did a tool call that adds the note succeed?"""
        tries = [item for item in request.evidence if "Buy milk" in item.get("call", "")]
        saved = any(not item["is_error"] for item in tries)
        refused = [item["output"].strip().split("\n")[-1] for item in tries if item["is_error"]]
        outcome = "The note was saved." if saved else "No call that adds the note succeeded."
        verdict = {
            "criterion": 1,
            "reasoning": f"(scripted) {outcome}",
            "evidence": [item["number"] for item in tries],
            "verdict": "PASS" if saved else "FAIL",
        }
        bottleneck = f"(scripted) {refused[0] if refused else 'None.'}"
        reply = {"criteria": [verdict], "outcome": f"(scripted) {outcome}"}
        return json.dumps({**reply, "bottleneck": bottleneck})


def _environment():
    # A judge of the user's own would cost money.
    env = {name: value for name, value in os.environ.items() if "LIGHTSAGE_JUDGE" not in name}
    return env | {"LIGHTSAGE_HOME": ".demo", "no_proxy": f"127.0.0.1,{env.get('no_proxy', '')}"}


def lightsage(model, *arguments):
    return subprocess.call([LIGHTSAGE, *arguments], env=_environment() | model.env)


def main():
    print(NOTICE, flush=True)
    with DemoModel() as model:
        code = lightsage(model, "evals", "run", *(word for flag in FLAGS for word in flag))
    if code:
        sys.exit(code)

    host = os.environ.get("DOCKER_HOST")
    engine = f"DOCKER_HOST={shlex.quote(host)} " if host else ""
    flags = "".join(f" \\\n    {shlex.join(flag)}" for flag in FLAGS)
    print(
        "\nThose results and costs are scripted. To see where the agents got stuck:\n\n"
        f"  LIGHTSAGE_HOME=.demo {LIGHTSAGE} evals analysis --run-id latest\n\n"
        "The same run with real models and your own keys, which costs money:\n\n"
        "  export ANTHROPIC_API_KEY=... OPENAI_API_KEY=...\n"
        f"  {engine}{LIGHTSAGE} evals run{flags}"
    )


if __name__ == "__main__":
    main()

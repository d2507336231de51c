"""How long reading a run takes, and how long a browser needs for its report.

The runs are written straight into a store, with made-up traces of a realistic size.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from sqlalchemy import insert

from lightsage.agents.base import tool_call, tool_result
from lightsage.core.ids import new_id
from lightsage.core.settings import Settings
from lightsage.judging.grade import grade
from lightsage.models.event import Event
from lightsage.models.request import EvalSpec
from lightsage.models.result import CommandResult, Usage
from lightsage.store import Store
from lightsage.store.attempts import overwrite
from lightsage.store.journal import event_row
from lightsage.store.runs import RunRecord
from lightsage.store.tables import events

# Prompts, repeats and tool calls an attempt, each with two agents.
SIZES = {"10 attempts": (1, 5, 30), "1,000": (100, 5, 30), "10,000": (2500, 2, 1)}
OPEN_LIMIT = 2
LOG = "".join(f"test_case_{n} (module.Suite) ... ok <{n * n}>\n" for n in range(400))


def trace(chance, calls, passed):
    for number in range(calls):
        failed = not passed and number == calls - 1
        output = f"unknown flag: --f{chance.randrange(9)}" if failed else ""
        output = output or LOG[: int(chance.lognormvariate(6.5, 1.2))]
        yield Event(type="message", message="Next I will run the tests, and read their output.")
        yield tool_call(str(number), "Bash", {"command": f"acme test --shard {number}"})
        yield tool_result(str(number), output, is_error=failed, exit_code=int(failed))
    yield Event(type="file_change", message="added a.py\n" + "+x = 1\n" * 40, data={"path": "a.py"})


def fill(store, prompts, repeats, calls, chance):
    texts = [f"Task {number}: use the CLI to make a project." for number in range(prompts)]
    spec = EvalSpec(name="Made up", prompts=texts, agent=["codex:a", "codex:b"], runs=repeats)
    run_id = new_id("run")
    os.close(store.lifecycle.create(run_id, RunRecord(spec.model_dump(mode="json"), 1), "eval_1"))
    with store.database.write() as connection:
        for result in store.attempts.all(run_id):
            passed = chance.random() < 0.8
            status = "succeeded" if passed else "failed"
            check = CommandResult(command="make", exit_code=1 - passed, status=status, output="")
            result.check_output, result.output, result.latency_ms = [check], "Done.", 60_000
            result.usage = Usage(input_tokens=90_000, output_tokens=2000, cost_usd=0.2)
            grade(result)
            overwrite(connection, result, "queued")
            rows = [event_row(run_id, result.id, event) for event in trace(chance, calls, passed)]
            connection.execute(insert(events), rows)
    store.lifecycle.finish(run_id)
    return run_id


def seconds(home, command):
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "lightsage", *command.split(), "--run-id", "latest"],
        env=os.environ | {"LIGHTSAGE_HOME": str(home)},
        cwd=home,
        stdout=subprocess.DEVNULL,
    )
    assert done.returncode in (0, 1, 3), command
    return time.perf_counter() - began


def opening(path):
    """Until it is loaded and painted."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return time.perf_counter() - began


def measure(home, size):
    store, chance = Store(Settings({"LIGHTSAGE_HOME": str(home)})), random.Random(1)
    baseline = fill(store, *size[:2], 1, chance)
    fill(store, *size, chance)
    times = {
        "retrieve": seconds(home, "eval-runs retrieve"),
        "analysis": seconds(home, "evals analysis --json"),
        "findings": seconds(home, "evals analysis --findings"),
        "compare": seconds(home, f"eval-runs compare --baseline {baseline}"),
    }
    for kind in ("markdown", "csv", "junit", "jsonl", "html"):
        times[f"export {kind}"] = seconds(home, f"eval-runs export --format {kind} --out o.{kind}")
    times["compare, with JSONL"] = seconds(home, "eval-runs compare --baseline o.jsonl")
    return times | {"Chromium opens the HTML": opening(home / "o.html")}


def main():
    with tempfile.TemporaryDirectory() as folder:
        columns = {name: measure(Path(folder, name), size) for name, size in SIZES.items()}
    print(f"{'Seconds':26}" + "".join(f"{name:>14}" for name in columns))
    for row in columns["1,000"]:
        print(f"{row:26}" + "".join(f"{column[row]:14.2f}" for column in columns.values()))
    sys.exit("Over a limit." if columns["1,000"]["Chromium opens the HTML"] > OPEN_LIMIT else 0)


if __name__ == "__main__":
    main()

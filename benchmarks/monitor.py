"""How soon an event reaches the monitor, and whether a large store slows its start or a list."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import insert, select, update

from lightsage.core.ids import new_id
from lightsage.core.settings import Settings
from lightsage.models.event import Event
from lightsage.models.request import EvalSpec
from lightsage.store import Store
from lightsage.store.journal import event_row
from lightsage.store.runs import RunRecord
from lightsage.store.tables import attempts, events

LATENCY_LIMIT, RATIO_LIMIT, ROUNDS = 0.25, 1.2, 15
STORES = {"empty": (0, 0), "1 run of 100,000": (1, 100_000), "2,000 runs of 50": (2000, 50)}
# The container shares this machine's clock. Uneven pauses keep it out of step with any poll.
CLOCK = "command:sleep 3; for i in $(seq 50); do date +%s.%N; sleep 0.$((RANDOM % 30 + 10)); done"


def lightsage(home, *arguments):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.Popen(
        [sys.executable, "-m", "lightsage", *arguments],
        env=env | {"LIGHTSAGE_HOME": str(home)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@contextmanager
def running(home, *options):
    launch = ["evals", "run", "--detach", "--prompt", "Wait.", "--env", "TOKEN=made-up-token"]
    assert lightsage(home, *launch, *options).wait() == 0
    try:
        yield
    finally:
        lightsage(home, "eval-runs", "cancel", "--run-id", "latest").communicate()


def latencies(home):
    with running(home, "--agent", CLOCK, "--runs", "4"):
        for line in lightsage(home, "evals", "monitor", "--json").stdout:
            arrived, event = time.time(), json.loads(line)
            if event["type"] == "message":
                yield from (arrived - float(said) for said in event["message"].split())


def fill(home, runs, size):
    """Finished runs, with ten events and 1 KB of output for each attempt."""
    store = Store(Settings({"LIGHTSAGE_HOME": str(home)}))
    spec = EvalSpec(name="Old", prompts=["Task."], agent=["command:true"], runs=size or 1)
    event = Event(type="message", message="x" * 100)
    for run_id in (new_id("run") for _ in range(runs)):
        os.close(
            store.lifecycle.create(run_id, RunRecord(spec.model_dump(mode="json"), 1), "eval_1")
        )
        ended = {"status": "completed", "passed": True, "detail": {}, "output": b"x" * 1000}
        with store.database.write() as connection:
            connection.execute(update(attempts).filter_by(run_id=run_id).values(ended))
            ids = connection.scalars(select(attempts.c.id).filter_by(run_id=run_id)).all()
            row = event_row(run_id, None, event)
            for _ in range(10):
                connection.execute(insert(events), [row | {"attempt_id": id_} for id_ in ids])
        store.lifecycle.finish(run_id)


def first_lines(homes, *arguments):
    """The median time to the command's first line in each home, in alternating rounds."""
    times = [[] for _ in homes]
    for _ in range(ROUNDS):
        for home, taken in zip(homes, times, strict=True):
            began = time.perf_counter()
            with lightsage(home, *arguments) as process:
                process.stdout.readline()
                taken.append(time.perf_counter() - began)
                process.kill()
    return [statistics.median(taken) for taken in times]


def main():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        delays = sorted(latencies(Path(folder, "latency")))
        middle, worst = statistics.median(delays), delays[-1]
        print(f"{len(delays)} events reach the monitor in {middle:.3f} s, at worst {worst:.3f} s")
        homes = [Path(folder, str(number)) for number in range(len(STORES))]
        for home, shape in zip(homes, STORES.values(), strict=True):
            fill(home, *shape)
        rows = {"eval-runs list": first_lines(homes, "eval-runs", "list")}
        for home in homes:
            stack.enter_context(running(home, "--agent", "command:sleep 600"))
        for command in ("evals monitor", "evals monitor --json"):
            rows[command] = first_lines(homes, *command.split())
    print(f"{'Seconds to the first line':26}" + "".join(f"{name:>20}" for name in STORES))
    for command, times in rows.items():
        print(f"{command:26}" + "".join(f"{t:12.2f} ({t / times[0]:.2f}x)" for t in times))
    ratio = max(max(times) / times[0] for times in rows.values())
    sys.exit("Over a limit." if worst > LATENCY_LIMIT or ratio > RATIO_LIMIT else 0)


if __name__ == "__main__":
    main()

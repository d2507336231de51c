"""Every command, route and page that reads, on a small store and on a large one, slowest first.

The large one has 500 runs, 300 saved evals, and a latest run of 10,000 attempts.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from functools import partial

import httpx
from overhead import command
from reports import fill

from lightsage.core.settings import Settings
from lightsage.store import Store

# Runs, saved evals, and the latest run's prompts, repeats and tool calls, each with two agents.
SIZES = {"small": (5, 3, (5, 2, 20)), "large": (500, 300, (500, 10, 4))}
EXPORTS = ("html", "markdown", "junit", "csv", "jsonl", "atif", "files")
COMMANDS = [
    *("evals list", "evals retrieve {eval}", "evals run --eval-id {eval} --dry-run", "agents list"),
    *("doctor", "eval-runs list", "studio evals runs list", "studio keys list", "prune --dry-run"),
    *(f"evals {verb} --run-id {{run}}" for verb in ("analysis", "analysis --findings", "trace")),
    *(f"eval-runs {verb} --run-id {{run}}" for verb in ("retrieve", "retrieve --json")),
    "eval-runs compare --run-id {run} --baseline {baseline}",
    "evals analysis --result-id {result}",
    "eval-runs label --result-id {result} --verdict pass --by me --reason Fine",
    *(
        f"eval-runs export --run-id {{run}} --format {kind} --out /dev/null"
        for kind in EXPORTS[:-2]
    ),
]
OF_A_RUN = ("", "/trace", "/analysis", "/findings", "/troubles", "/snapshot", "/results/{result}")
PATHS = [
    *("/v2/eval-runs", "/v2/evals", "/v2/evals/{eval}", "/v2/activity", "/v2/project", "/metrics"),
    *(f"/v2/eval-runs/{{run}}{part}" for part in (*OF_A_RUN, "/comparison?baseline={baseline}")),
    *(f"/v2/eval-runs/{{run}}/export?format={kind}" for kind in EXPORTS[-2:]),
    *("/evals/runs", "/evals/runs/{run}", "/evals/runs/{run}/compare?baseline={baseline}"),
    *("/evals/attempts/{result}", "/evals/saved", "/evals/saved/{eval}", "/v1/studio/evals/runs"),
]


def seconds(work):
    """The better of two, unless it is slow."""
    times = []
    while len(times) < 2 and sum(times) < 2:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def measure(home, runs, evals, latest):
    env, chance = os.environ | {"LIGHTSAGE_HOME": home}, random.Random(3)
    store = Store(Settings(env))
    for _ in range(runs):
        fill(store, 5, 2, 0, chance)
    ids = {"baseline": fill(store, *latest[:2], 0, chance), "run": fill(store, *latest, chance)}
    ids["result"] = store.runs.get(ids["run"], 0, 1).results[0].id
    key = store.access.create_key("default", "benchmark", ["studio:read", "eval:write"]).key
    serve = [sys.executable, "-m", "lightsage", "studio", "serve", "--port", "0", "--no-worker"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(serve, env=env, text=True, **streams) as server:
        try:
            url, headers = (
                re.search(r"http\S+", server.stdout.readline())[0],
                {"X-Lightsage-Api-Key": key},
            )
            http = httpx.Client(base_url=url, headers=headers, timeout=300)
            http.post("/sign-in", data={"key": key})
            for number in range(evals):
                task = {"name": f"Eval {number}", "prompts": [f"Task {n}." for n in range(20)]}
                made = http.post("/v2/evals", json=task | {"agent": ["command:true"]})
            ids["eval"] = made.json()["id"]
            times = {
                f"GET {path}": seconds(lambda p=path: http.get(p.format(**ids)).raise_for_status())
                for path in PATHS
            }
        finally:
            server.terminate()
    return times | {c: seconds(partial(command, home, *c.format(**ids).split())) for c in COMMANDS}


def main():
    columns = []
    for size in SIZES.values():
        with tempfile.TemporaryDirectory() as home:
            columns.append(measure(home, *size))
    print(f"{'Seconds':70}{'small':>8}{'large':>8}")
    for row in sorted(columns[1], key=columns[1].get, reverse=True):
        print(f"{row:70}" + "".join(f"{column[row]:8.2f}" for column in columns))


if __name__ == "__main__":
    main()

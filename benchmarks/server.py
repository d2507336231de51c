"""How quickly a busy server answers: 100,000 stored attempts, and 50 monitors on live runs.

It uses SQLite, or the empty database that LIGHTSAGE_DATABASE_URL names.
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time

import httpx
from reports import fill

from lightsage.core.settings import Settings
from lightsage.store import Store

RUNS, MONITORS, LIVE_RUNS, ROUNDS, LIMIT = 2000, 50, 5, 200, 0.1
TALKER = "command:while :; do date +%s.%N; sleep 0.2; done"


def monitor(http, run_id, delays):
    with http.stream("GET", f"/v2/eval-runs/{run_id}/events") as answer:
        for line in answer.iter_lines():
            if (
                line.startswith("data: ")
                and (event := json.loads(line[6:])).get("type") == "message"
            ):
                delays.append(time.time() - float(event["message"].split()[-1]))


def percentiles(times):
    cuts = statistics.quantiles(times, n=20)
    return cuts[9], cuts[18]


def measure(http, stored):
    body = {"prompts": ["Talk."], "agent": [TALKER], "timeout": 600}
    live = [http.post("/v2/eval-runs", json=body).json()["id"] for _ in range(LIVE_RUNS)]
    delays, chance = [], random.Random(1)
    for number in range(MONITORS):
        arguments = http, live[number % LIVE_RUNS], delays
        threading.Thread(target=monitor, args=arguments, daemon=True).start()
    while not all(http.get(f"/v2/eval-runs/{run}/trace").json()["data"] for run in live):
        time.sleep(0.5)
    time.sleep(2)
    delays.clear()
    times = {"list": [], "retrieve": []}
    for _ in range(ROUNDS):
        for name, path in (("list", ""), ("retrieve", f"/{chance.choice(stored)}")):
            began = time.perf_counter()
            http.get(f"/v2/eval-runs{path}").raise_for_status()
            times[name].append(time.perf_counter() - began)
    rows = {name: percentiles(taken) for name, taken in times.items()}
    rows["event to monitor"] = percentiles(delays)
    for run_id in live:
        http.post(f"/v2/eval-runs/{run_id}/cancel")
    return rows


def main():
    with tempfile.TemporaryDirectory() as home:
        env = {"LIGHTSAGE_SECRET_KEY": "made-up", **os.environ, "LIGHTSAGE_HOME": home}
        store, chance = Store(Settings(env)), random.Random(1)
        stored = [fill(store, 5, 5, 0, chance) for _ in range(RUNS)]
        key = store.access.create_key("default", "benchmark", ["studio:read", "eval:run"]).key
        command = [sys.executable, "-m", "lightsage", "studio", "serve", "--port", "0"]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=env, text=True, **streams) as server:
            url = re.search(r"http\S+", server.stdout.readline())[0]
            try:
                headers = {"X-Lightsage-Api-Key": key}
                rows = measure(httpx.Client(base_url=url, headers=headers, timeout=300), stored)
            finally:
                server.terminate()
    print(f"{'Milliseconds':18}{'median':>8}{'p95':>8}")
    for name, (median, high) in rows.items():
        print(f"{name:18}{1000 * median:8.0f}{1000 * high:8.0f}")
    sys.exit("Over a limit." if max(rows["list"][1], rows["retrieve"][1]) > LIMIT else 0)


if __name__ == "__main__":
    main()

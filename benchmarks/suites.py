"""A suite of 100 attempts of one second, 20 at a time: from queued to saved, against the ideal 5 s.

The application and the scripted judge share this process. Each case has one criterion.
"""

import asyncio
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from datetime import datetime
from pathlib import Path

import uvicorn

from lightsage.application import CodeJudge, Evals

sys.path.append(str(Path(__file__).parents[1] / "examples/demo"))
from scripted_model import ScriptedModel

IDEAL, LIMIT, ROUNDS, KEY = 5, 1.2, 3, "made-up-service-key-for-a-benchmark"
STEP = {"message": "Hello.", "expect": {"type": "answer", "criteria": ["It greets."]}}
SUITE = {"id": "slow", "cases": [{"id": f"case-{n}", "steps": [STEP]} for n in range(5)]}


class Judge(ScriptedModel):
    def judge(self, request):
        verdict = {"criterion": 1, "reasoning": "It does.", "evidence": [2], "verdict": "PASS"}
        return json.dumps({"criteria": [verdict], "outcome": "", "bottleneck": ""})


def publish(folder):
    judge = CodeJudge("greets", "1", lambda question: "Hi" in question.observation["text"])
    evals = Evals(agent=lambda turn: asyncio.sleep(1, "Hi."), suites=[SUITE], judge=judge)
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(evals.asgi(KEY), log_level="critical"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    target = {"id": "app", "name": "App", "environment": "bench", "serviceKey": KEY}
    target |= {"url": f"http://127.0.0.1:{listener.getsockname()[1]}", "allowInsecureHttp": True}
    (path := Path(folder, "targets.json")).write_text(json.dumps([target]))
    return str(path)


def command(env, *arguments):
    words = [sys.executable, "-m", "lightsage", "studio", *arguments, "--json"]
    return json.loads(subprocess.run(words, env=env, capture_output=True, check=True).stdout)


def measure(env, judge, *connection):
    began = time.perf_counter()
    flags = ["--repetitions", "20", "--concurrency", "20", "--judge", judge, "--wait", *connection]
    run = command(env, "evals", "runs", "start", "slow", *flags)["run"]
    assert run["counts"]["passed"] == 100
    queued, saved = (datetime.fromisoformat(run[name]) for name in ("createdAt", "endedAt"))
    return (saved - queued).total_seconds(), time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as home, Judge() as model:
        env = os.environ | model.env | {"LIGHTSAGE_HOME": home}
        env["LIGHTSAGE_TARGETS_FILE"] = publish(home)
        env["KEY"] = command(env, "keys", "create")["key"]
        serve = [sys.executable, "-m", "lightsage", "studio", "serve", "--port", "0"]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(serve, env=env, text=True, **streams) as server:
            url = re.search(r"http\S+", server.stdout.readline())[0]
            ways = {"server": ["--api-url", url, "--api-key-env", "KEY"], "local": []}
            try:
                rows = {
                    f"{way}, {judge} judge": [measure(env, judge, *flags) for _ in range(ROUNDS)]
                    for way, flags in ways.items()
                    for judge in ("studio", "app")
                }
            finally:
                server.terminate()
    print(f"{'Median seconds':24}{'to saved':>10}{'ratio':>8}{'whole command':>15}")
    medians = {name: list(map(statistics.median, zip(*r, strict=True))) for name, r in rows.items()}
    for name, (saved, whole) in medians.items():
        print(f"{name:24}{saved:10.2f}{saved / IDEAL:8.2f}{whole:15.2f}")
    sys.exit("Over the limit." if max(s for s, _ in medians.values()) > LIMIT * IDEAL else 0)


if __name__ == "__main__":
    main()

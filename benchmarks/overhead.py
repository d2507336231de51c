"""The same work on Lightsage, bare Docker, agent-eval and Harbor, in turn, against the targets.

Name some of the parts to run only those.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path

import rivals

from lightsage.backends.engine import Engine
from lightsage.core.settings import Settings

ATTEMPTS, AT_A_TIME, ROUNDS = 100, 4, 5
SETUP = ["--setup-command", "echo 1 > a", "--setup-command", "echo 2 > b"]
PEAK = [sys.executable, Path(__file__).with_name("peak_memory.py")]


def command(home, *arguments, launcher=()):
    # Users have compiled modules; a setting against them would double the start-up.
    unwanted = ("PYTHONDONTWRITEBYTECODE", "LIGHTSAGE_IMAGE")
    env = {name: value for name, value in os.environ.items() if name not in unwanted}
    words = [*launcher, sys.executable, "-m", "lightsage", *map(str, arguments)]
    return subprocess.run(
        words, env=env | {"LIGHTSAGE_HOME": home}, capture_output=True, check=True
    )


def lightsage(home, attempts, at_a_time=AT_A_TIME, agent="cat a b > c", *more, **options):
    task = ["--prompt", "Write a file.", "--agent", f"command:{agent}", "--check", "test -s c"]
    size = ["--runs", attempts, "--concurrency", at_a_time]
    return command(home, "evals", "run", *task, *SETUP, *size, *more, **options)


def bare_docker(api, image):
    def one(_):
        container = api.create_container(image, ["true"])
        api.start(container)
        api.remove_container(container, force=True)

    with ThreadPoolExecutor(AT_A_TIME) as pool:
        list(pool.map(one, range(ATTEMPTS)))


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def in_turn(rounds, *works):
    """The median seconds of each."""
    times = [[timed(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def hundred(home, api, image):
    floor, ours = in_turn(
        ROUNDS, partial(bare_docker, api, image), partial(lightsage, home, ATTEMPTS)
    )
    yield f"100 attempts: {ours:.1f} s; bare Docker {floor:.1f} s", ours / floor, "at most", 1.12
    for name, rival, least in (
        ("agent-eval", rivals.agent_eval, 2),
        ("Harbor", rivals.harbor, 4.5),
    ):
        theirs = timed(rival, ATTEMPTS, AT_A_TIME)
        yield f"  {name} {theirs:.1f} s", theirs / ours, "at least", least


def slow(home, *_):
    ours = timed(lightsage, home, 64, 8, "sleep 3; cat a b > c")
    yield f"64 attempts of 3 s: {ours:.1f} s; ideal 24 s", ours / 24, "at most", 1.10


def one(home, *_):
    works = (
        partial(lightsage, home, 1),
        partial(rivals.agent_eval, 1, 1),
        partial(rivals.harbor, 1, 1),
    )
    ours, vercel, harbor = in_turn(7, *works)
    yield f"One attempt: {ours:.2f} s; agent-eval {vercel:.2f} s", vercel / ours, "at least", 1
    yield f"  Harbor {harbor:.2f} s", harbor / ours, "at least", 2.5
    ours, harbor = in_turn(9, partial(command, home, "--help"), rivals.harbor_help)
    yield f"--help: {ours:.2f} s; Harbor {harbor:.2f} s", ours / harbor, "at most", 0.5


def workspace(home, *_):
    """From one attempt's start to the next, which leaves out the making of the image."""

    def each_attempt(files):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(files):
                (path := Path(folder, f"d{number // 100}", f"f{number}")).parent.mkdir(
                    exist_ok=True
                )
                path.write_text(f"line {number}\n")
            agent = "cat a b > c; date >> d0/f0; rm d0/f1"
            done = lightsage(home, 11, 1, agent, "--repository", folder, "--json")
        run = json.loads(done.stdout)
        assert {len(result["changed_files"]) for result in run["results"]} == {3}
        starts = [datetime.fromisoformat(result["started_at"]) for result in run["results"]]
        return (starts[-1] - starts[0]).total_seconds() / 10

    small, large = each_attempt(3), each_attempt(50_000)
    yield (
        f"50,000 files: {large:.2f} s an attempt; 3 files {small:.2f} s",
        large - small,
        "at most",
        1,
    )


def thousands(home, *_):
    def measure(attempts):
        began, done = time.perf_counter(), lightsage(home, attempts, launcher=PEAK)
        return (time.perf_counter() - began) / attempts, float(done.stderr.split()[-1])

    (each, peak), (then, large) = measure(200), measure(2000)
    yield f"2,000 attempts: {then:.3f} s each; at 200, {each:.3f} s", then / each, "at most", 1.1
    yield f"  {large:.0f} MB; at 200, {peak:.0f} MB", large / peak, "at most", 1.1


def main(names):
    parts = [
        p for p in (hundred, slow, one, workspace, thousands) if p.__name__ in names or not names
    ]
    engine, missed = Engine(Settings()), False
    with tempfile.TemporaryDirectory() as home:
        lightsage(home, 1)  # Builds the image and the store.
        image = max(engine.api.images("lightsage-default"), key=lambda each: each["Created"])["Id"]
        with rivals.installed(engine, image):
            for part in parts:
                for words, value, bound, target in part(home, engine.api, image):
                    met = value <= target if bound == "at most" else value >= target
                    missed |= not met
                    print(
                        f"{words:58}{value:6.2f}  {bound} {target:<5}{'' if met else 'missed'}",
                        flush=True,
                    )
        command(home, "prune", "--older-than", 36500)
    sys.exit("A target is missed." if missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])

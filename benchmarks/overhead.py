"""One-line attempts through the whole command, beside Docker's bare create, start and remove."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from lightsage.backends.engine import Engine
from lightsage.core.settings import Settings

ATTEMPTS, AT_A_TIME, ROUNDS, LIMIT = 100, 4, 3, 1.25


def lightsage(home, attempts):
    command = [sys.executable, "-m", "lightsage", "evals", "run", "--prompt", "Write a file."]
    command += ["--setup-command", "echo 1 > a", "--setup-command", "echo 2 > b"]
    command += ["--agent", "command:cat a b > c", "--check", "test -s c"]
    command += ["--runs", str(attempts), "--concurrency", str(AT_A_TIME)]
    # Users have compiled modules; a setting against them would double the start-up.
    unwanted = ("PYTHONDONTWRITEBYTECODE", "LIGHTSAGE_IMAGE")
    env = {name: value for name, value in os.environ.items() if name not in unwanted}
    subprocess.run(command, env=env | {"LIGHTSAGE_HOME": home}, capture_output=True, check=True)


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


def main():
    api = Engine(Settings()).api
    ratios = []
    with tempfile.TemporaryDirectory() as home:
        lightsage(home, 1)  # Builds the image and the store.
        image = max(api.images("lightsage-default"), key=lambda image: image["Created"])["Id"]
        print(f"{ATTEMPTS} attempts, {AT_A_TIME} at a time, on {os.cpu_count()} cores")
        for _ in range(ROUNDS):
            floor, ours = timed(bare_docker, api, image), timed(lightsage, home, ATTEMPTS)
            ratios.append(ours / floor)
            print(f"Docker {floor:.1f} s, Lightsage {ours:.1f} s: {ratios[-1]:.2f}x")
        one = statistics.median(timed(lightsage, home, 1) for _ in range(5))
    ratio = statistics.median(ratios)
    print(f"Median {ratio:.2f}x. One attempt, the whole command: {one:.2f} s.")
    sys.exit(f"Over {LIMIT}x." if ratio > LIMIT else 0)


if __name__ == "__main__":
    main()

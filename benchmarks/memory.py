"""The runner's peak memory while an agent writes 1 GB, with a secret to mask and a judge."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "examples/demo"))
from scripted_model import ScriptedModel  # noqa: E402

LIMIT_MB = 150
GIGABYTE = "head -c 1000000000"
AGENTS = {
    "nothing": "true",
    "lines on stdout": f"yes 'a line of output' | {GIGABYTE}",
    "lines with emoji": f"yes 'a line of output 🎉' | {GIGABYTE}",
    "one line of NULs": f"{GIGABYTE} /dev/zero",
    "random bytes, both streams": f"{GIGABYTE} /dev/urandom | tee /dev/stderr",
    "1,000 files": f"{GIGABYTE} /dev/urandom | split -a 3 -b 1000000",
}


class Judge(ScriptedModel):
    def judge(self, request):
        verdict = {"criterion": 1, "reasoning": "", "evidence": [], "verdict": "PASS"}
        return json.dumps({"criteria": [verdict], "outcome": "", "bottleneck": ""})


def measure(agent, judge):
    command = [sys.executable, HERE / "peak_memory.py", sys.executable, "-m", "lightsage"]
    command += ["evals", "run", "--json", "--prompt", "Write.", "--agent", f"command:{agent}"]
    command += ["--env", "TOKEN=made-up-token", "--judge", "It ends.", "--judge-model=anthropic:m"]
    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, **judge.env, "LIGHTSAGE_HOME": home}
        began = time.perf_counter()
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        seconds = time.perf_counter() - began
        stored = sum(path.stat().st_size for path in Path(home).glob("*.db*")) / 2**20
    return float(done.stderr.split()[-1]), stored, seconds


def main():
    print(f"{'The agent writes':28} peak MB  stored MB  seconds")
    peaks = []
    with Judge() as judge:
        for name, agent in AGENTS.items():
            peak, stored, seconds = measure(agent, judge)
            peaks.append(peak)
            print(f"{name:28} {peak:7.0f} {stored:10.0f} {seconds:8.1f}")
    sys.exit(f"Over {LIMIT_MB} MB." if max(peaks) >= LIMIT_MB else 0)


if __name__ == "__main__":
    main()

"""Installs Harbor and agent-eval outside the project, and gives them their best settings."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

FOLDER, OURS = user_cache_path("lightsage-benchmarks"), Path(__file__).with_name("peers")
HARBOR, AGENT_EVAL = "harbor==0.26.0", "@vercel/agent-eval@3.0.0"
IMAGE, NODE_IMAGE = "lightsage-test:peers", "node:24-slim"
# Our default image. agent-eval runs apt-get in each sandbox, and is spared that here.
RECIPE = """FROM {}
USER root
RUN mkdir -p /home/node && chown agent /home/node && ln -s /bin/true /usr/local/bin/apt-get
"""
TASK = {
    "instruction.md": "Write a file.",
    "task.toml": f'version = "1.0"\n[environment]\ndocker_image = "{IMAGE}"\n',
    "tests/test.sh": "#!/bin/sh\ntest -s /workspace/c && echo 1 > /logs/verifier/reward.txt\n",
    "environment/docker-compose.yaml": json.dumps(
        {"services": {"main": {"stop_grace_period": "0s", "network_mode": "bridge"}}}
    ),
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def install():
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (FOLDER / "harbor/bin/harbor").exists():
        if not (conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
            sys.exit("Harbor needs Python 3.12 and Compose. Put micromamba or conda on PATH.")
        options = ["-qyp", FOLDER / "harbor", "--override-channels", "-c", "conda-forge"]
        run(conda, "create", *options, "python=3.12", "pip", "docker-compose")
        run(FOLDER / "harbor/bin/pip", "install", HARBOR)
    if not (FOLDER / "node_modules/.bin/agent-eval").exists():
        run("npm", "install", "--prefix", FOLDER, AGENT_EVAL)
    shutil.copy(OURS / "agent_eval.mjs", FOLDER)
    (plugin := FOLDER / "docker/cli-plugins/docker-compose").parent.mkdir(
        parents=True, exist_ok=True
    )
    plugin.unlink(missing_ok=True)
    plugin.symlink_to(FOLDER / "harbor/bin/docker-compose")
    for name, text in TASK.items():
        (FOLDER / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / "task" / name).write_text(text)


@contextmanager
def installed(engine, base):
    """agent-eval knows only one image's name, which is lent to ours meanwhile."""
    install()
    engine.build(IMAGE, {"Dockerfile": RECIPE.format(base).encode()}, {}, lambda _: None)
    if before := engine.inspect(NODE_IMAGE):
        engine.api.tag(before["Id"], "lightsage-test", "kept")
    engine.api.tag(IMAGE, *NODE_IMAGE.split(":"), force=True)
    try:
        yield
    finally:
        engine.remove_image(NODE_IMAGE)
        if before:
            engine.api.tag(before["Id"], *NODE_IMAGE.split(":"))
            engine.remove_image("lightsage-test:kept")


def _harbor(*arguments):
    env = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHONPATH": str(OURS)}
    env |= {"DOCKER_CONFIG": str(FOLDER / "docker"), "PYTHONDONTWRITEBYTECODE": ""}
    run(FOLDER / "harbor/bin/harbor", *arguments, env=os.environ | env, cwd=FOLDER)


def harbor(attempts, at_a_time):
    shutil.rmtree(FOLDER / "jobs", ignore_errors=True)
    options = ["-a", "harbor_agent:OneLine", "-k", str(attempts), "-n", str(at_a_time)]
    _harbor("run", "-p", "task", "-o", "jobs", "--quiet", "--yes", *options)
    rewards = [path.read_text() for path in FOLDER.glob("jobs/*/*/verifier/reward.txt")]
    assert rewards == ["1\n"] * attempts, f"see {FOLDER}/jobs"


def harbor_help():
    _harbor("--help")


def agent_eval(attempts, at_a_time):
    run("node", "agent_eval.mjs", str(attempts), str(at_a_time), cwd=FOLDER)

"""Runs a command with a Docker engine at hand: the user's, or else a private one.

Usage: with_docker.py COMMAND...    or    with_docker.py --stop
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lightsage.backends.engine import Engine
from lightsage.backends.images import DEBIAN, LOCAL_DEBIAN
from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings

DATA = Path("/var/lib/lightsage-engine")
RUN = Path("/run/lightsage-engine")
PRIVATE = f"unix://{RUN}/docker.sock"
# As in Debian's slim image. Installs are quicker for it.
SLIM = ["force-unsafe-io", *(f"path-exclude=/usr/share/{d}/*" for d in ("doc", "locale", "man"))]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def connect(address: str | None = None) -> Engine | None:
    try:
        return Engine(Settings({**os.environ, **({"DOCKER_HOST": address} if address else {})}))
    except LightsageError:
        return None


def may_install() -> bool:
    return os.geteuid() == 0 and Path("/etc/debian_version").exists()


def install(*packages: str) -> None:
    say(f"Installing {', '.join(packages)}.")
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    for action in (["update"], ["install", "-y", "--no-install-recommends", *packages]):
        subprocess.run(["apt-get", "-qq", *action], env=env, check=True, stdout=subprocess.DEVNULL)


def private_pid() -> int | None:
    try:
        pid = int((RUN / "docker.pid").read_text())
        return pid if str(RUN) in Path(f"/proc/{pid}/cmdline").read_text() else None
    except OSError, ValueError:
        return None


def start_private() -> Engine:
    DATA.mkdir(exist_ok=True)
    log = DATA / "dockerd.log"
    if not private_pid():
        say(f"Starting a private engine, with its data in {DATA}. `make stop-engine` stops it.")
        # An engine that was killed leaves ids and sockets that would mislead the next one.
        for stale in (*RUN.glob("*.pid"), *RUN.glob("exec/containerd/containerd.*")):
            stale.unlink()
        RUN.mkdir(exist_ok=True)
        (RUN / "daemon.json").write_text("{}")
        command = ["dockerd", f"--host={PRIVATE}", f"--config-file={RUN}/daemon.json"]
        command += [f"--data-root={DATA}", f"--exec-root={RUN}/exec", f"--pidfile={RUN}/docker.pid"]
        # These leave the machine's firewall and routing as they are.
        command += ["--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        with log.open("w") as output:
            subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    for _ in range(300):
        if engine := connect(PRIVATE):
            return engine
        time.sleep(0.2)
    sys.exit(f"The engine did not start. The end of {log}:\n{log.read_text()[-2000:]}")


def find_engine() -> Engine:
    try:
        return Engine(Settings())
    except LightsageError as error:
        if os.environ.get("DOCKER_HOST", PRIVATE) not in ("", PRIVATE) or not may_install():
            sys.exit(f"{error}\nTo get Docker: https://docs.docker.com/get-started/get-docker/")
    if not (engine := connect(PRIVATE)):
        say("No Docker engine is running here.")
        if not shutil.which("dockerd"):
            install("docker.io", "iptables")
            if engine := connect():  # With systemd, installing it also starts it.
                return engine
        engine = start_private()
    os.environ["DOCKER_HOST"] = PRIVATE
    return engine


def ensure_debian(engine: Engine) -> None:
    if engine.inspect(DEBIAN) or engine.inspect(LOCAL_DEBIAN):
        return
    say(f"Pulling {DEBIAN}.")
    try:
        engine.pull(DEBIAN)
        return
    except LightsageError as error:
        if not may_install():
            sys.exit(str(error))
    say(f"It cannot be pulled, so {LOCAL_DEBIAN} is made from Debian's packages.")
    install("mmdebstrap", "debian-archive-keyring")
    with tempfile.TemporaryDirectory() as folder:
        root = f"{folder}/root.tar"
        command = ["mmdebstrap", "--quiet", "--variant=apt", *(f"--dpkgopt={o}" for o in SLIM)]
        subprocess.run([*command, "trixie", root], check=True)
        repository, _, tag = LOCAL_DEBIAN.partition(":")
        engine.patient.import_image_from_file(root, repository, tag)


def main(command: list[str]) -> None:
    if command == ["--stop"]:
        if pid := private_pid():
            os.kill(pid, signal.SIGTERM)
        say("The private engine is stopping." if pid else "No private engine is running.")
        return
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    ensure_debian(find_engine())
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])

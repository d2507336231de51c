"""A Docker engine that a benchmark may restart, since nobody else uses it. It needs root."""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from lightsage.backends.engine import Engine
from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from tests.support.cli import wait_until


class SpareEngine:
    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(dir="/tmp"))  # Socket paths must be short.
        self.address = f"unix://{self._folder}/docker.sock"
        self.log = self._folder / "log"
        (self._folder / "daemon.json").write_text("{}")

    def start(self):
        folder = self._folder
        # With --bridge=none, dockerd deletes any docker0 that it sees, even another engine's.
        command = ["unshare", "--net", "dockerd", "--bridge=none"]
        command += ["--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        command += [f"--host={self.address}", f"--config-file={folder}/daemon.json"]
        command += [f"--data-root={folder}/data", f"--exec-root={folder}/exec"]
        command += [f"--pidfile={folder}/pid"]
        # Both engines use the machine's containerd, if it has one.
        command += ["--containerd-namespace=spare", "--containerd-plugins-namespace=spare-plugins"]
        with self.log.open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        self.api = wait_until(self._connect).api

    def _connect(self):
        assert self._process.poll() is None, self.log.read_text()[-2000:]
        with suppress(LightsageError):
            return Engine(Settings({"DOCKER_HOST": self.address}))

    def copy(self, source, tag):
        list(self.api.load_image(source.patient.get_image(tag)))

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        for namespace in self._folder.glob("exec/netns/*"):  # It leaves its own mounted.
            subprocess.run(["umount", "-q", namespace], check=False)
        shutil.rmtree(self._folder)

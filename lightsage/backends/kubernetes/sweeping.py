"""Deletes pods that nobody is going to. A cluster keeps a pod that has ended."""

import os
import subprocess
import sys
from contextlib import suppress

from lightsage.backends.kubernetes.api import ApiError, Cluster, patiently
from lightsage.backends.kubernetes.config import PREFIX
from lightsage.backends.kubernetes.pods import ROLE_LABEL
from lightsage.core.settings import Settings

_ENDED = {
    "labelSelector": ROLE_LABEL,
    "fieldSelector": "status.phase!=Pending,status.phase!=Running",
}
_OUTAGE_SECONDS = 600


def sweep(cluster: Cluster) -> None:
    """Whoever's they are: a runner that lives has seen their status already."""
    with suppress(ApiError):
        cluster.call("DELETE", "pods", **_ENDED)


class Undertaker:
    """A shell that waits for our end, and then has our pods deleted, unless it was dismissed."""

    def __init__(self, cluster: Cluster, settings: Settings, selector: str) -> None:
        command = [sys.executable, "-P", "-m", __name__, selector]
        place = {f"{PREFIX}CONTEXT": cluster.context or "", f"{PREFIX}NAMESPACE": cluster.namespace}
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r dismissed || exec "$@"', "lightsage-undertaker", *command],
            env={**settings.environ, **place},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def leave(self, *, work_left: bool) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            if not work_left:
                os.write(pipe.fileno(), b"\n")
                self._process.wait()


def main() -> None:
    """Each pod keeps its grace period, which is the time that its cleanup commands may take."""
    cluster = Cluster(Settings())
    patiently(lambda: cluster.call("DELETE", "pods", labelSelector=sys.argv[1]), _OUTAGE_SECONDS)


if __name__ == "__main__":
    main()

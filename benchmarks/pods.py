"""100 one-line attempts as pods, beside bare pods that are made, seen running and deleted.

It needs the cluster of scripts/cluster.sh.
"""

import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from overhead import AT_A_TIME, ATTEMPTS, ROUNDS, lightsage, timed

from lightsage.backends.kubernetes import pods
from lightsage.backends.kubernetes.api import Cluster
from lightsage.backends.kubernetes.watch import PodWatch
from lightsage.core.settings import Settings

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.cluster import TestCluster

LIMIT = 1.25


def bare_pods(cluster, image):
    watch = PodWatch(cluster, "bare")
    spec = {
        "containers": [{"name": pods.CONTAINER, "image": image, "command": ["sleep", "600"]}],
        "imagePullSecrets": [{"name": "registry"}],
        "automountServiceAccountToken": False,
    }

    def one(_):
        seen = watch.add(name := f"bare-{secrets.token_hex(6)}")
        cluster.call(
            "POST", "pods", {"metadata": {"name": name, "labels": {"bare": ""}}, "spec": spec}
        )
        while not seen.pod or pods.state(seen.pod, "running") is None:
            seen.wait(1)
        cluster.call("DELETE", f"pods/{name}", gracePeriodSeconds=0)

    with ThreadPoolExecutor(AT_A_TIME) as pool:
        list(pool.map(one, range(ATTEMPTS)))
    watch.close()


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ |= TestCluster(Path(home)).env | {"LIGHTSAGE_HOME": home}
        prebuild = [sys.executable, "-m", "lightsage", "prebuild", "--json"]
        image, cluster = json.loads(subprocess.check_output(prebuild))["image"], Cluster(Settings())
        lightsage(home, 1)  # The node pulls the image.
        ratios = []
        for _ in range(ROUNDS):
            ours, floor = timed(lightsage, home, ATTEMPTS), timed(bare_pods, cluster, image)
            ratios.append(ours / floor)
            print(f"Bare pods {floor:.1f} s, Lightsage {ours:.1f} s: {ratios[-1]:.2f}x", flush=True)
        one = statistics.median(timed(lightsage, home, 1) for _ in range(5))
    print(f"Median {statistics.median(ratios):.2f}x. One attempt, the whole command: {one:.1f} s.")
    sys.exit(f"Over {LIMIT}x." if statistics.median(ratios) > LIMIT else 0)


if __name__ == "__main__":
    main()

"""The shipped Dockerfile and Kustomize base, on the test cluster."""

import json
import secrets
import shutil
import socket
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest
import yaml

from lightsage.backends.host_network import HostNetwork
from lightsage.backends.registry import push
from lightsage.core.settings import Settings
from tests.support.cli import wait_until
from tests.support.cluster import HOST, REPOSITORY, ROOT, kubectl
from tests.support.engine import copy_socket
from tests.support.server import ended

pytestmark = [pytest.mark.cluster, pytest.mark.alone]
# It stands in for the official Python image.
BASE = """
    FROM lightsage-test:debian
    RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates
    COPY python /opt/conda
    COPY ca.pem /tmp/
    RUN cat /tmp/ca.pem >> /etc/ssl/certs/ca-certificates.crt \\
     && /opt/conda/bin/python -m venv /opt/python
    ENV PATH=/opt/python/bin:$PATH PIP_CERT=/etc/ssl/certs/ca-certificates.crt
"""


def build_base(engine):
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")))
    python = f"python={(ROOT / '.python-version').read_text().strip()}"
    with TemporaryDirectory() as folder:
        options = ["-qyp", f"{folder}/python", "--override-channels", "-c", "conda-forge"]
        subprocess.run([conda, "create", *options, python], check=True)
        Path(folder, "Dockerfile").write_text(BASE)
        Path(folder, "ca.pem").write_bytes(HostNetwork(Settings()).certificates)
        options = {"tag": "lightsage-test:python", "network_mode": "host"}
        events = list(engine.patient.build(folder, decode=True, rm=True, **options))
    assert "error" not in events[-1], events[-20:]


def build(engine):
    build_base(engine)
    options = {"dockerfile": "deploy/Dockerfile", "buildargs": {"BASE": "lightsage-test:python"}}
    options |= {"tag": "lightsage-test:server", "network_mode": "host", "decode": True, "rm": True}
    events = list(engine.patient.build(str(ROOT), **options))
    assert "error" not in events[-1], events[-20:]
    return "lightsage-test:server"


@contextmanager
def reachable(url):
    """The same loopback database, at an address that pods reach."""
    port = httpx.URL(url).port

    def accept():
        with suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=copy_socket, args=ends, daemon=True).start()

    with closing(listener := socket.create_server((HOST, port))):
        threading.Thread(target=accept, daemon=True).start()
        yield url.replace("127.0.0.1", HOST)


def test_deployed_worker_runs_pods_and_its_successor_clears_up(
    lightsage, engine, postgres, outside, monkeypatch
):
    cluster, database = engine.cluster, postgres.new_database()
    monkeypatch.setenv("DOCKER_CONFIG", cluster.env["DOCKER_CONFIG"])
    image = push(type(engine)(Settings()), build(engine), REPOSITORY)
    settings = {name: value for name, value in cluster.env.items() if "_KUBERNETES_" in name}
    settings |= {
        "LIGHTSAGE_IMAGE": lightsage.ask("prebuild").json["image"],
        "LIGHTSAGE_SECRET_KEY": secrets.token_hex(),
        "LIGHTSAGE_SANDBOX_NETWORK": "bridge",
        "LIGHTSAGE_LEASE_SECONDS": "10",
        # This cluster has no kube-proxy to serve the usual address.
        "KUBERNETES_SERVICE_HOST": "10.200.0.1",
        "KUBERNETES_SERVICE_PORT": "6443",
    }
    cluster.add_pull_secret("lightsage")
    lightsage.env["LIGHTSAGE_DATABASE_URL"] = database
    key = lightsage.ask("studio", "keys", "create").json["key"]
    pulls = [
        {
            "op": "add",
            "path": "/spec/template/spec/imagePullSecrets",
            "value": [{"name": "registry"}],
        }
    ]
    (base := lightsage.folder / "overlay/base").parent.mkdir()
    base.symlink_to(ROOT / "deploy/kubernetes")

    with reachable(database) as url:
        literals = [f"{k}={v}" for k, v in (settings | {"LIGHTSAGE_DATABASE_URL": url}).items()]
        overlay = {
            "resources": ["base"],
            "images": [{"name": "lightsage", "newName": REPOSITORY, "digest": image.split("@")[1]}],
            "secretGenerator": [
                {"name": "lightsage", "namespace": "lightsage", "literals": literals}
            ],
            "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(pulls)}],
        }
        lightsage.write("overlay/kustomization.yaml", yaml.safe_dump(overlay))
        kubectl("apply", "-k", base.parent)
        try:
            for name in ("server", "worker"):
                kubectl(
                    "rollout",
                    "status",
                    "-n",
                    "lightsage",
                    f"deploy/lightsage-{name}",
                    "--timeout=200s",
                )
            use_the_server(cluster, key, outside)
        finally:
            kubectl("delete", "deploy,pods", "--all", "-n", "lightsage", "--force", "--wait=false")


def use_the_server(cluster, key, outside):
    def pod(name):
        selector = f"app.kubernetes.io/name=lightsage-{name}"
        return cluster.list("pods", namespace="lightsage", labelSelector=selector)[0]

    address, headers = (
        f"http://{pod('server')['status']['podIP']}:8750",
        {"X-Lightsage-Api-Key": key},
    )
    http = httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60)
    agent = f"command:[ $MODE = resumed ] || {{ {outside.tell('up')}; sleep 600; }}"
    task = {"prompts": ["Do it."], "agent": [agent], "checks": ["true"], "runs": 2}
    task |= {"cleanup_commands": [outside.tell("cleaned")], "env": {"MODE": "waiting"}}
    assert "back end" in http.post("/v2/eval-runs", json=task | {"backend": "docker"}).text
    run_id = http.post("/v2/eval-runs", json=task).json()["id"]
    wait_until(lambda: outside.heard() == ["up", "up"])
    name = pod("worker")["metadata"]["name"]
    cluster.call("DELETE", f"pods/{name}", namespace="lightsage", gracePeriodSeconds=1)

    assert ended(http, run_id)["error"]["code"] == "runner_died"
    wait_until(lambda: not cluster.pods(run_id))
    assert outside.heard() == ["up", "up", "cleaned", "cleaned"]
    http.post(
        f"/v2/eval-runs/{run_id}/resume", json={"env": {"MODE": "resumed"}}
    ).raise_for_status()
    assert (ended(http, run_id)["summary"]["passed"], cluster.pods(run_id)) == (2, [])

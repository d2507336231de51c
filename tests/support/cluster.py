"""The cluster of `scripts/cluster.sh`, as its administrator and as Lightsage's own account."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from lightsage.core.settings import Settings
from tests.support.cli import wait_until

ROOT = Path(__file__).parents[2]
STATE = Path("/var/lib/lightsage-cluster/state")
NAMESPACE, REPOSITORY, HOST = "lightsage-sandboxes", "127.0.0.1:5877/sandboxes", "10.200.0.2"


def script(*arguments):
    done = subprocess.run([ROOT / "scripts/cluster.sh", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def kubectl(*arguments, given=None):
    command = ["kubectl", "--kubeconfig", STATE / "admin.yaml", *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def flush_routes(address):
    test, flush = f"ip -n $n -br addr | grep -qF ' {address}/'", "ip -n $n route flush dev eth0"
    script("enter", "sh", "-c", f"for n in $(ls /run/netns); do {test} && {flush}; done; :")


class TestCluster:
    __test__ = False

    def __init__(self, folder):
        from lightsage.backends.kubernetes.api import Cluster

        assert (STATE / "admin.yaml").exists(), "run these tests with `make test-kubernetes`"
        self.admin = Cluster(Settings({"KUBECONFIG": str(STATE / "admin.yaml")}))
        self.namespace = NAMESPACE
        for name in ("namespaces", "rbac"):
            kubectl("apply", "-f", ROOT / f"deploy/kubernetes/{name}.yaml")
        self.add_pull_secret(NAMESPACE)
        config = yaml.safe_load((STATE / "admin.yaml").read_text())
        token = kubectl("create", "token", "lightsage-worker", "-n", "lightsage", "--duration=24h")
        config["users"][0]["user"]["token"] = token.strip()
        config["contexts"][0]["context"]["namespace"] = NAMESPACE
        (folder / "kubeconfig").write_text(yaml.safe_dump(config))
        self.env = {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "DOCKER_CONFIG": str(STATE / "docker"),
            "LIGHTSAGE_BACKEND": "kubernetes",
            "LIGHTSAGE_REGISTRY": REPOSITORY,
            "LIGHTSAGE_KUBERNETES_PULL_SECRETS": "registry",
            "LIGHTSAGE_KUBERNETES_REQUESTS": "cpu=10m,memory=32Mi,ephemeral-storage=1Mi",
        }

    def add_pull_secret(self, namespace):
        login = {".dockerconfigjson": (STATE / "docker/config.json").read_text()}
        kind = "kubernetes.io/dockerconfigjson"
        self.apply("Secret", "registry", namespace, type=kind, stringData=login)
        wait_until(lambda: self.list("serviceaccounts", namespace=namespace))

    def apply(self, kind, name, namespace=None, version="v1", **fields):
        metadata = {"name": name, "namespace": namespace or self.namespace}
        document = {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}
        kubectl("apply", "-f", "-", given=json.dumps(document))

    def call(self, method, resource, body=None, namespace=None, **query):
        path = f"/api/v1/namespaces/{namespace or self.namespace}/{resource}"
        return self.admin.call(method, path, body, **query)

    def list(self, resource, **query):
        return self.call("GET", resource, **query)["items"]

    def pods(self, run_id=None):
        return self.list("pods", labelSelector=f"lightsage.run={run_id}" if run_id else "")

    def use_own_namespace(self, name):
        """With the shipped rights, for a test that changes a namespace."""
        for part in ("namespaces", "rbac"):
            text = (ROOT / f"deploy/kubernetes/{part}.yaml").read_text()
            kubectl("apply", "-f", "-", given=text.replace(NAMESPACE, name))
        self.add_pull_secret(name)
        self.namespace = name
        return {"LIGHTSAGE_KUBERNETES_NAMESPACE": name}

    def policies(self):
        path = f"/apis/networking.k8s.io/v1/namespaces/{self.namespace}/networkpolicies"
        found = self.admin.call("GET", path)["items"]
        return {policy["metadata"]["name"]: policy["spec"] for policy in found}

    @contextmanager
    def enforcing(self, late=0, only=""):
        """Stands in for a network plugin: a pod that the policy selects loses its routes."""
        done, cut = threading.Event(), set()

        def enforce():
            for policy in self.policies().values():
                if "Egress" not in policy["policyTypes"] or policy.get("egress"):
                    continue
                labels = policy["podSelector"]["matchLabels"]
                labels |= {"lightsage.role": only} if only else {}
                for pod in self.list("pods", labelSelector=",".join(map("=".join, labels.items()))):
                    uid, address = pod["metadata"]["uid"], pod["status"].get("podIP")
                    if address and uid not in cut:
                        cut.add(uid)
                        time.sleep(late)
                        flush_routes(address)

        def work():
            while not done.wait(0.1):
                enforce()

        (thread := threading.Thread(target=work, daemon=True)).start()
        yield
        done.set()
        thread.join()


class Outside(ThreadingHTTPServer):
    """As the engine's, but where both pods and install commands reach it."""

    def __init__(self):
        words = self._words = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                words.append(self.path.partition("?")[2])
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def tell(self, word):
        return f'curl -sS -o /dev/null "{self.url}/?{word}"'

    def heard(self):
        return self._words[:]

    def close(self):
        self.shutdown()
        self.server_close()

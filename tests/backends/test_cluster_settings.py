"""What of the Kubernetes back end needs no cluster."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from lightsage.backends.kubernetes import pods
from lightsage.backends.kubernetes.api import ApiError, Cluster
from lightsage.backends.kubernetes.policies import PLUGIN_KINDS, may_select
from lightsage.core.settings import Settings
from tests.support.cli import InProcess
from tests.support.cluster import ROOT
from tests.support.postgres import free_port


def kubeconfig(folder, name, port=1, **user):
    config = {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
    }
    (folder / name).write_text(json.dumps(config))
    return str(folder / name)


def test_context_is_the_one_that_kubectl_would_use(tmp_path):
    env = {"KUBECONFIG": f"{kubeconfig(tmp_path, 'evals')}:{kubeconfig(tmp_path, 'live', 2)}"}
    first = Cluster(Settings(env))
    chosen = Cluster(Settings(env | {"LIGHTSAGE_KUBERNETES_CONTEXT": "live"}))

    assert (first.address[-2:], first.namespace) == (":1", "evals")
    assert (chosen.address[-2:], chosen.namespace) == (":2", "live")


class Guarded(ThreadingHTTPServer):
    """An API server that takes one token, and a login plugin that gives the one in a file."""

    request_queue_size = 32

    def __init__(self, folder):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                token = self.headers.get("authorization")
                status = 200 if token == f"Bearer {self.server.token}" else 401 if token else 403
                body = json.dumps({"message": "Unauthorized" if token else "system:anonymous"})
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, version = folder, "client.authentication.k8s.io/v1"
        self.rotate("first")
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}}
        script = f"echo >> logins; t=$(cat token) && printf '{json.dumps(answer)}' $t"
        plugin = {"apiVersion": version, "command": "sh", "args": ["-c", script]}
        own = kubeconfig(folder, "evals", self.server_port, exec=plugin)
        self.cluster = Cluster(Settings({"KUBECONFIG": f"{own}:{kubeconfig(folder, 'live')}"}))

    def rotate(self, token):
        self.token = token
        (self.folder / "token").write_text(token)

    def logins(self):
        return len((self.folder / "logins").read_text())


@pytest.fixture
def api(tmp_path):
    with Guarded(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.cluster.call("GET", "pods")
        yield server
        server.shutdown()


def test_refused_token_is_renewed_once_for_all_threads(api):
    api.rotate("second")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: api.cluster.call("GET", "pods"), range(8)))

    assert api.logins() == 2


def test_renewal_stays_on_the_cluster_when_kubectl_has_moved_on(api):
    config = json.loads((path := api.folder / "evals").read_text())
    path.write_text(json.dumps(config | {"current-context": "live"}))
    api.rotate("second")

    assert api.cluster.call("GET", "pods")


def test_login_that_does_not_help_is_named_and_not_repeated(api):
    api.token = "withheld"
    for _ in range(3):
        with pytest.raises(ApiError) as refusal:
            api.cluster.call("GET", "pods")

    assert (refusal.value.is_passing, "Log in again" in refusal.value.remedy) == (False, True)
    assert api.logins() == 2


@pytest.mark.parametrize("name", ["token", "evals"])
def test_failed_login_is_tried_again_later(api, monkeypatch, name):
    monkeypatch.setattr("lightsage.backends.kubernetes.api._LOGIN_PAUSE", 0)
    api.rotate("second")
    away = (api.folder / name).rename(api.folder / "away")
    with pytest.raises(ApiError):
        api.cluster.call("GET", "pods")
    away.rename(api.folder / name)

    assert api.cluster.call("GET", "pods")


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({}, "is not reachable"),
        ({"KUBECONFIG": "/nowhere"}, "credentials cannot be read"),
        ({"LIGHTSAGE_KUBERNETES_CONTEXT": "other"}, "credentials cannot be read"),
        ({"LIGHTSAGE_KUBERNETES_TOLERATIONS": "a=b:Never"}, "KEY[=VALUE][:EFFECT]"),
        ({"LIGHTSAGE_KUBERNETES_REQUESTS": "memory=2GB"}, "a quantity"),
        ({"LIGHTSAGE_REGISTRY": "team/evals"}, "HOST/REPOSITORY"),
    ],
)
def test_faulty_setting_is_named_before_anything_starts(tmp_path, env, words):
    user = InProcess(tmp_path, {"KUBECONFIG": kubeconfig(tmp_path, "c", free_port())} | env)

    assert words in user.run(backend="Kubernetes", image="prebuilt").error["message"]
    assert user.ask("eval-runs", "list").json["data"] == []


def ended(**terminated):
    return {"containerStatuses": [{"name": "sandbox", "state": {"terminated": terminated}}]}


@pytest.mark.parametrize(
    ("status", "code"),
    [
        ({"phase": "Failed", "reason": "Evicted", "message": "Low on memory."}, "evicted"),
        ({"conditions": [{"type": "DisruptionTarget", "status": "True"}]}, "evicted"),
        (ended(reason="OOMKilled", exitCode=137), "out_of_memory"),
        (ended(reason="OOMKilled", exitCode=0), None),
        (ended(exitCode=128, message="exec: /opt/ld.so: no such file"), "image_unsuitable"),
        ({"phase": "Failed", "reason": "OutOfcpu"}, "sandbox_lost"),
    ],
)
def test_endings_of_a_pod(status, code):
    assert getattr(pods.death({"metadata": {}, "status": status}), "code", None) == code


@pytest.mark.parametrize(
    ("key", "operator", "values", "selects"),
    [
        ("app", "In", ["web"], False),
        ("app", "NotIn", ["web"], True),
        ("lightsage.exempt", "DoesNotExist", [], True),
        ("lightsage.run", "Exists", [], True),
        ("lightsage.network", "NotIn", ["none"], False),
        ("lightsage.network", "In", ["bridge"], False),
    ],
)
def test_which_policies_could_let_a_pod_out(key, operator, values, selects):
    rule = {"key": key, "operator": operator, "values": values}

    assert may_select({"matchExpressions": [rule]}) == selects


def test_shipped_rights_cover_the_policies_of_plugins():
    documents = yaml.safe_load_all((ROOT / "deploy/kubernetes/rbac.yaml").read_text())
    rules = [rule for each in documents for rule in each.get("rules", ())]
    listed = {(g, kind) for r in rules for g in r["apiGroups"] for kind in r["resources"]}

    assert {(group, kind) for group, kinds in PLUGIN_KINDS.items() for kind in kinds} <= listed

"""What of the Kubernetes back end needs no cluster."""

import json

import pytest

from lightsage.backends.kubernetes import pods
from lightsage.backends.kubernetes.api import Cluster
from lightsage.backends.kubernetes.isolation import may_select
from lightsage.core.settings import Settings
from tests.support.cli import InProcess
from tests.support.postgres import free_port


def kubeconfig(folder, name, port=1):
    config = {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "namespace": name}}],
    }
    (folder / name).write_text(json.dumps(config))
    return str(folder / name)


def test_context_is_the_one_that_kubectl_would_use(tmp_path):
    env = {"KUBECONFIG": f"{kubeconfig(tmp_path, 'evals')}:{kubeconfig(tmp_path, 'live', 2)}"}
    first = Cluster(Settings(env))
    chosen = Cluster(Settings(env | {"LIGHTSAGE_KUBERNETES_CONTEXT": "live"}))

    assert (first.address[-2:], first.namespace) == (":1", "evals")
    assert (chosen.address[-2:], chosen.namespace) == (":2", "live")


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

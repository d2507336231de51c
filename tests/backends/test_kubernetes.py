"""What is particular to a cluster. The tests marked `conformance` run on one too."""

import json
import signal
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address, ip_network
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.cli import wait_until
from tests.support.cluster import NAMESPACE, REPOSITORY, STATE, Outside, kubectl, script
from tests.support.model import CLAUDE, CODEX

pytestmark = pytest.mark.cluster
SECRET = "tok_5d41402abc4b2a76b971"


@pytest.fixture
def cluster(engine):
    yield engine.cluster
    engine.cluster.namespace = NAMESPACE


@pytest.fixture
def namespace(cluster, lightsage, request):
    lightsage.env |= cluster.use_own_namespace(request.node.name[5:40].replace("_", "-").strip("-"))
    yield
    kubectl("delete", "namespace", cluster.namespace, "--wait=false")


def hanging(lightsage, outside, **options):
    """Each attempt waits the first time, and passes when it is resumed."""
    setup = outside.tell("begun-$LIGHTSAGE_REPEAT_INDEX")
    agent = f"command:[ $MODE = resumed ] || {{ {outside.tell('$HOSTNAME')}; sleep 600; }}"
    cleanup = outside.tell("cleaned-$LIGHTSAGE_REPEAT_INDEX")
    process = lightsage.start(
        agent=agent,
        check="true",
        setup_command=setup,
        cleanup_command=cleanup,
        env="MODE=waiting",
        **options,
    )

    def names():
        return [word for word in outside.heard() if word.startswith("lightsage-")]

    wait_until(lambda: len(names()) == options.get("runs", 1))
    return process, names()


def resumed(lightsage):
    return lightsage.resume("--retry-errors", env="MODE=resumed").wait()


def test_pod_has_limits_no_token_and_no_secret(lightsage, cluster, outside):
    lightsage.env["LIGHTSAGE_KUBERNETES_NODE_SELECTOR"] = "kubernetes.io/hostname=node1"
    lightsage.env["LIGHTSAGE_KUBERNETES_TOLERATIONS"] = "evals=yes:NoSchedule, spot"
    lightsage.env["LIGHTSAGE_KUBERNETES_RUNTIME_CLASS"] = "plain"
    cluster.apply("RuntimeClass", "plain", version="node.k8s.io/v1", handler="runc")
    agent = "command:echo $TOKEN | sudo tee /proc/1/fd/1; ls /run/secrets; df -h /dev/shm;"
    agent += f"{outside.tell('up')}; sleep 600"
    login = "echo $TOKEN > ~/login"
    process = lightsage.start(agent=agent, env=f"TOKEN={SECRET}", cli=login, cpus=0.5, memory="1g")
    wait_until(outside.heard)
    wait_until(lambda: "256M" in json.dumps(lightsage.trace()))
    (pod,) = cluster.pods(process.run_id)
    spec, (container,) = pod["spec"], pod["spec"]["containers"]

    assert container["resources"]["limits"] == {
        "cpu": "500m",
        "memory": str(2**30),
        "ephemeral-storage": "20Gi",
    }
    assert container["resources"]["requests"]["cpu"] == "500m"
    assert container["image"].startswith(f"{REPOSITORY}@sha256:")
    assert (spec["runtimeClassName"], spec["tolerations"][1]) == (
        "plain",
        {"key": "spot", "operator": "Exists"},
    )
    assert [volume["name"] for volume in spec["volumes"]] == ["shm"]
    assert "add" not in container["securityContext"]["capabilities"]
    assert [secret["metadata"]["name"] for secret in cluster.list("secrets")] == ["registry"]
    place = ("-n", NAMESPACE, f"pod/{pod['metadata']['name']}")
    kubectl("wait", "--for=condition=Ready", *place)  # Its status lags behind its agent.
    assert kubectl("logs", *place) == ""
    search = ["grep", "-rlaF", SECRET, *(STATE / name for name in ("etcd", "varlog", "log"))]
    assert (subprocess.run(search).returncode, SECRET in json.dumps(pod)) == (1, False)
    process.popen.terminate()
    assert process.wait().code == 130
    assert "[secret:TOKEN]" in json.dumps(lightsage.trace())


def test_deleted_and_evicted_pods_are_named_and_resumed(lightsage, cluster, outside):
    process, (deleted, forced, evicted) = hanging(lightsage, outside, runs=3)
    cluster.call("DELETE", f"pods/{deleted}")
    cluster.call("DELETE", f"pods/{forced}", gracePeriodSeconds=0)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted}}
    cluster.call("POST", f"pods/{evicted}/eviction", eviction)
    run = process.wait()

    assert sorted(r["error"]["code"] for r in run.results) == ["evicted", *["sandbox_stopped"] * 2]
    assert (run.code, {r["cleanup_output"][0]["exit_code"] for r in run.results}) == (3, {0})
    assert (resumed(lightsage).code, cluster.pods(run.json["id"])) == (0, [])


def test_killed_runners_pods_clean_up_and_go(lightsage, cluster, outside):
    process, _ = hanging(lightsage, outside, runs=2)
    process.popen.kill()
    wait_until(lambda: not cluster.pods(process.run_id))

    assert sorted(outside.heard()[4:]) == ["cleaned-0", "cleaned-1"]
    assert (resumed(lightsage).json["summary"]["passed"], cluster.pods(process.run_id)) == (2, [])


@pytest.mark.alone
def test_restart_of_the_api_server(lightsage, cluster, outside):
    process, _ = hanging(lightsage, outside, runs=2)
    script("restart-api")
    run = process.wait()

    assert [result["error"]["code"] for result in run.results] == ["stream_dropped"] * 2
    assert {"cleaned-0", "cleaned-1"} <= set(outside.heard())
    assert (resumed(lightsage).code, cluster.pods(run.json["id"])) == (0, [])


def test_whole_container_out_of_memory(lightsage):
    """As on cgroup v2, where the supervisor dies with the rest."""
    agent = "command:echo 1000 | sudo tee /proc/1/oom_score_adj; echo 0 > /proc/$$/oom_score_adj;"
    agent += "for i in $(seq 200); do python3 -c 'import time; time.sleep(99)' & sleep 0.05; done"
    result = lightsage.run(agent=agent, memory="64m", check="true", cleanup_command="true").result

    assert (result["error"]["code"], result["passed"]) == ("out_of_memory", None)
    assert result["cleanup_output"][0]["exit_code"] == 0


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"NODE_SELECTOR": "pool=none"}, "unschedulable", "didn't match Pod's node"),
        ({"RUNTIME_CLASS": "gvisor"}, "cluster_refused", 'RuntimeClass "gvisor" not found'),
    ],
)
def test_pod_that_cannot_start_stops_the_run(lightsage, cluster, settings, code, words):
    lightsage.env |= {f"LIGHTSAGE_KUBERNETES_{name}": value for name, value in settings.items()}
    lightsage.env["LIGHTSAGE_START_TIMEOUT"] = "10"
    run = lightsage.run(check="true", runs=3, concurrency=1)

    assert (run.code, run.json["error"]["code"], run.json["summary"]["graded"]) == (3, code, 0)
    assert words in run.json["error"]["message"]
    assert cluster.pods(run.json["id"]) == []


def test_registry_faults_are_named(lightsage):
    lightsage.env["LIGHTSAGE_KUBERNETES_PULL_SECRETS"] = ""
    run = lightsage.run(image="lightsage-test:busybox", cli="echo $LIGHTSAGE_RUN_ID > /own")
    assert (run.code, run.result["error"]["code"]) == (3, "image_unavailable")
    lightsage.env["DOCKER_CONFIG"] = str(lightsage.folder)
    assert lightsage.run(image="lightsage-test:busybox").error["code"] == "push_failed"


def test_full_quota_makes_attempts_wait_outside_their_clock(lightsage, cluster, namespace):
    cluster.apply("ResourceQuota", "few", spec={"hard": {"pods": "1", "limits.memory": "9Gi"}})
    lightsage.env["LIGHTSAGE_START_TIMEOUT"] = "30"
    run = lightsage.run(agent="command:sleep 2", check="true", runs=4, timeout=6)

    assert (run.code, "quota is full" in run.stderr) == (0, True)
    assert lightsage.run(memory="10g").json["error"]["code"] == "quota_too_small"
    lightsage.env["LIGHTSAGE_START_TIMEOUT"] = "10"
    assert "more pods at once" in lightsage.run(before_run="true").json["error"]["message"]
    holder = lightsage.start(agent="command:sleep 600")
    wait_until(lambda: cluster.pods(holder.run_id))
    waiter = lightsage.start()
    wait_until(lambda: "quota is full" in waiter.stderr)
    for process in (waiter, holder):
        process.popen.send_signal(signal.SIGINT)
        assert process.wait().code == 130


def test_full_node_makes_attempts_wait(lightsage):
    lightsage.env["LIGHTSAGE_KUBERNETES_REQUESTS"] = "cpu=10m,memory=32Mi,example.test/seat=1"
    lightsage.env["LIGHTSAGE_KUBERNETES_LIMITS"] = "example.test/seat=1"
    lightsage.env["LIGHTSAGE_START_TIMEOUT"] = "20"
    seats = {
        "status": {
            "capacity": {"example.test/seat": "1"},
            "allocatable": {"example.test/seat": "1"},
        }
    }
    kubectl("patch", "node", "node1", "--subresource=status", "-p", json.dumps(seats))
    wait_until(lambda: lightsage.run().code == 0)
    run = lightsage.run(agent="command:sleep 22", runs=2)

    assert (run.code, "no room" in run.stderr) == (0, True)


def test_network_is_cut_off_only_where_that_is_proven(lightsage, cluster, namespace, outside):
    refused = lightsage.run(network="none").error
    assert (refused["code"], "does not enforce" in refused["message"]) == (
        "network_not_enforced",
        True,
    )
    assert (lightsage.ask("eval-runs", "list").json["data"], cluster.pods()) == ([], [])
    assert "is Docker's" in lightsage.run(network="host").error["message"]

    with cluster.enforcing(late=3), closing(Outside()) as other:
        direct = f"curl -s -m 2 --noproxy '*' {other.url}/?early"
        agent = f"command:{direct}; {outside.tell('allowed')}; {other.tell('no')}"
        run = lightsage.run(agent=agent, allow_host=outside.url.removeprefix("http://"), timeout=60)
        assert (run.code, run.result["timed_out"], outside.heard()) == (0, False, ["allowed"])
        assert (other.heard(), cluster.pods()) == ([], [])
        rules = {"podSelector": {}, "egress": [{"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}]}
        cluster.apply("NetworkPolicy", "outward", version="networking.k8s.io/v1", spec=rules)
        assert "outward lets them out" in lightsage.run(network="none").error["message"]


def test_pod_that_is_never_cut_off_runs_nothing(lightsage, cluster, namespace, outside):
    lightsage.env["LIGHTSAGE_START_TIMEOUT"] = "20"
    with cluster.enforcing(only="probe"):
        run = lightsage.run(network="none", setup_command=outside.tell("early"))

    assert (run.result["error"]["code"], outside.heard()) == ("network_not_enforced", [])


def test_lost_witness_is_replaced(lightsage, cluster, namespace, outside):
    def having(role):
        return cluster.list("pods", labelSelector=f"lightsage.role={role}")

    agent = f"command:{outside.tell('early')}; true"
    with cluster.enforcing(late=4):
        process = lightsage.start(agent=agent, network="none", check="true")
        wait_until(lambda: having("attempt"), 200)
        cluster.call("DELETE", f"pods/{having('witness')[0]['metadata']['name']}")

        assert (process.wait().code, outside.heard(), cluster.pods()) == (0, [], [])


def open_pod(lightsage, cluster):
    """Whether our policy selects it, and what the run said. Nothing is sent to try it."""
    process = lightsage.start(agent="command:sleep 3", check="true")
    wait_until(lambda: cluster.pods(process.run_id), 200)
    labels = cluster.pods(process.run_id)[0]["metadata"]["labels"]
    run, policy = process.wait(), cluster.policies().get("lightsage-no-metadata")
    assert run.code == 0
    return bool(
        policy and policy["podSelector"]["matchLabels"].items() <= labels.items()
    ), run.stderr


def test_open_pod_is_kept_from_the_metadata_service(lightsage, cluster, namespace):
    rules = {"podSelector": {}, "policyTypes": ["Ingress"]}
    cluster.apply("NetworkPolicy", "inward", version="networking.k8s.io/v1", spec=rules)
    selected, said = open_pod(lightsage, cluster)
    blocks, pods, dns = cluster.policies()["lightsage-no-metadata"]["egress"]

    def allows(address):
        return any(
            ip_address(address) in ip_network(block["cidr"])
            and all(ip_address(address) not in ip_network(e) for e in block.get("except", ()))
            for block in (peer["ipBlock"] for peer in blocks["to"])
        )

    assert (selected, "metadata service" in said) == (True, False)
    assert not any(map(allows, ("169.254.169.254", "100.100.100.200", "fd00:ec2::254")))
    assert all(map(allows, ("10.0.0.1", "192.0.2.1", "169.254.20.10", "2001:db8::1", "fd00::1")))
    assert pods == {"to": [{"namespaceSelector": {}}]}
    assert dns == {"ports": [{"protocol": "UDP", "port": 53}, {"protocol": "TCP", "port": 53}]}

    rules["policyTypes"] = ["Egress"]
    cluster.apply("NetworkPolicy", "closed", version="networking.k8s.io/v1", spec=rules)
    selected, said = open_pod(lightsage, cluster)
    assert (selected, "policy closed" in said) == (False, True)


def test_policy_of_a_plugins_own_kind_is_not_widened(lightsage, cluster, namespace):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    kind, name = "CiliumNetworkPolicy", "ciliumnetworkpolicies.cilium.io"
    spec = {
        "group": "cilium.io",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": "ciliumnetworkpolicies"},
        "versions": [{"name": "v2", "served": True, "storage": True, "schema": schema}],
    }
    cluster.apply("CustomResourceDefinition", name, version="apiextensions.k8s.io/v1", spec=spec)
    kubectl("wait", "--for=condition=Established", f"crd/{name}")
    cluster.apply(kind, "inward", version="cilium.io/v2", spec={"ingress": [{}]})
    assert open_pod(lightsage, cluster)[0]

    cluster.apply(kind, "closed", version="cilium.io/v2", spec={"egress": [{}]})
    selected, said = open_pod(lightsage, cluster)
    assert (selected, "policy closed" in said) == (False, True)


def test_open_run_needs_no_right_to_policies(lightsage, cluster, namespace):
    patch = json.dumps([{"op": "replace", "path": "/rules/2/verbs", "value": ["list"]}])
    kubectl(
        "patch", "role", "lightsage-worker", "-n", cluster.namespace, "--type=json", "-p", patch
    )
    selected, said = open_pod(lightsage, cluster)

    assert (selected, "rbac.yaml" in said) == (False, True)


def test_prebuilt_image_needs_no_docker(lightsage, model):
    made = lightsage.ask("prebuild", agent=CODEX, cli="echo baked > ~/note").json["image"]
    check = '[ "$(id -un) $(cat ~/note)" = "agent baked" ]'
    assert lightsage.run(image=made, check=check).code == 0
    leaky = lightsage.ask("prebuild", cli="echo $TOKEN > ~/login", env=f"TOKEN={SECRET}")
    assert leaky.error["code"] == "secret_in_image"
    lightsage.env |= {"LIGHTSAGE_REGISTRY": None, "DOCKER_HOST": "unix:///nowhere"}
    assert "none is named" in lightsage.run().error["message"]
    lightsage.env["LIGHTSAGE_IMAGE"] = made

    assert lightsage.run(agent=CODEX, check=check).code == 0
    assert "does not hold Claude Code" in lightsage.run(agent=CLAUDE).error["message"]
    assert "--cli cannot be added" in lightsage.run(cli="true").error["message"]
    assert lightsage.run(image=f"{REPOSITORY}:absent").error["code"] == "image_unavailable"


def test_doctor(lightsage):
    def checks():
        done = lightsage.ask("doctor", backend="kubernetes")
        return done.code, {check["name"]: check["status"] for check in done.json["checks"]}

    code, found = checks()
    assert (code, found["network"]) == (0, "warning")
    assert {found[name] for name in ("cluster", "rights", "quota", "registry", "pod")} == {"ok"}
    lightsage.env["LIGHTSAGE_KUBERNETES_NAMESPACE"] = "default"
    code, found = checks()
    assert (code, found["cluster"], "pod" in found) == (2, "failed", False)


@contextmanager
def throttling(lightsage, refuse):
    """A proxy before the API server. It carries no exec, so no attempt gets further than that."""
    config = yaml.safe_load(Path(lightsage.env["KUBECONFIG"]).read_text())
    real = config["clusters"][0]["cluster"]
    http = httpx.Client(base_url=real["server"], verify=False, trust_env=False, timeout=300)

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if "watch=" in self.path or refuse(self.command, self.path):
                status, body = 429, b'{"message": "Too many requests"}'
            else:
                answer = http.request(
                    self.command, self.path, content=body, headers=dict(self.headers)
                )
                status, body = answer.status_code, answer.content
            self.send_response(status)
            self.send_header("Retry-After", "1")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{server.server_port}"}
        lightsage.env["KUBECONFIG"] = lightsage.write("throttled", yaml.safe_dump(config))
        yield
        server.shutdown()


def test_throttling_is_waited_out_and_then_named(lightsage, cluster):
    lightsage.env["LIGHTSAGE_START_TIMEOUT"], asked = "20", []

    def refuse(method, path):
        if "/pods" not in path:
            return False
        asked.append((method, "/exec" in path))
        return "/exec" in path or (method == "POST" and asked.count(("POST", False)) < 3)

    with throttling(lightsage, refuse):
        run = lightsage.run(check="true")

    assert (run.code, run.result["error"]["code"]) == (3, "api_throttled")
    assert (asked.count(("POST", False)), cluster.pods(run.json["id"])) == (3, [])
    assert 2 < asked.count(("GET", True)) < 25

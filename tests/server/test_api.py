"""The HTTP API, as a program that has only a key sees it."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tests.support.application import Application
from tests.support.cli import wait_until
from tests.support.model import CODEX
from tests.support.server import ended

TASK = {"prompts": ["Do it."], "agent": ["command:echo one; echo two >&2"], "checks": ["true"]}
ENTRIES = {
    "evals": TASK,
    "configurations": {"eval_id": "it"},
    "repositories": {"url": "https://git.test/a.git"},
    "environments": {"env": {"TOKEN": "a-secret-value"}},
    "clis": {"install_command": "true"},
    "mcp-servers": {"server": {"url": "https://mcp.test"}},
    "skills": {"source": "owner/repo"},
}


def start(http, **fields):
    answer = http.post("/v2/eval-runs", json=TASK | fields)
    assert answer.status_code == 202, answer.text
    return answer.json()["id"]


def furnish(http):
    """One of everything. Returns their ids."""
    made = {
        k: http.post(f"/v2/{k}", json={"name": "it"} | v).json()["id"] for k, v in ENTRIES.items()
    }
    run = ended(http, start(http))
    return made | {
        "eval-definitions": made["evals"],
        "run": run["id"],
        "result": run["results"][0]["id"],
    }


def run_suite(server, key):
    with closing(Application()) as application, server.http(key) as http:
        server.targets.write_text(json.dumps([application.target(project=key["project"])]))
        (target,) = http.get("/v1/studio/evals/targets").json()["targets"]
        suite, revision = target["revisions"].popitem()
        body = {"targetId": target["id"], "suiteId": suite, "suiteRevision": revision}
        return ended(http, http.post("/v1/studio/evals/runs", json=body).json()["id"])["id"]


def test_client_of_the_original_api_needs_only_the_address(server):
    http = server.http(server.key())
    body = {"name": "n", "prompts": ["Do it."], "judges": ["Done."], "agent": [CODEX], "runs": 1}
    started = http.post("/v2/eval-runs", json=body | {"skills": [], "mcps": [], "env": {}}).json()
    run = ended(http, started["id"])

    assert (started["judges"], run["status"], run["progress"]["percent"]) == (
        ["Done."],
        "completed",
        100,
    )
    assert run["analysis"][0]["analysis"] == {
        "verdict": "PASS",
        "outcome": "It ended.",
        "bottleneck": "None.",
    }
    page = http.get(f"/v2/eval-runs/{run['id']}/trace", params={"after_id": 0, "limit": 500}).json()
    assert (page["data"][-1]["child_job_id"], page["has_more"]) == (run["results"][0]["id"], False)
    assert {"id", "name"} <= http.get("/v2/agents").json()["data"][0].keys()


def test_every_route_refuses_the_wrong_key(server):
    owner = server.key()
    http = server.http(owner)
    ids, document = furnish(http), http.get("/v2/openapi.json").json()
    ids["suite"] = run_suite(server, owner)
    revoked = server.key(owner["project"])
    server.operate("keys", "revoke", revoked["id"])
    others = {
        s: server.http(server.key(owner["project"], scope=[x for x in owner["scopes"] if x != s]))
        for s in owner["scopes"]
    }
    nobody, ended_key, stranger = map(server.http, (None, revoked, server.key()))
    reader = server.http(server.key(owner["project"], scope="studio:read"))
    routes = [(m, p, o) for p, methods in document["paths"].items() for m, o in methods.items()]
    routes += [("get", path, {}) for path in ("/metrics", "/v2/openapi.json")]

    assert len(routes) > 55
    for method, pattern, operation in routes:
        name = ids.get(pattern.split("/")[2] if "{name}" in pattern else "")
        path = pattern.format(run_id=ids["run"], result_id=ids["result"], name=name)
        options = {"params": {"baseline": ids["run"], "format": "csv"}}
        if path.startswith("/v1/"):
            path = pattern.format(run_id=ids["suite"])
        if path.endswith("labels"):
            options["json"] = {"passed": False, "reason": "r", "by": "b"}
        if path in ("/healthz", "/readyz"):
            assert nobody.get(path).status_code == 200
            continue
        needed = re.search(r"scope `(.*)`", operation.get("description", ""))
        unfit = reader if path == "/v2/uploads" else others[needed[1] if needed else "studio:read"]
        answers = [
            c.request(method, path, **options).status_code for c in (nobody, ended_key, unfit)
        ]
        assert answers == [401, 401, 403], (method, path)
        foreign = stranger.request(method, path, **options)
        if "{" in pattern:
            assert foreign.status_code == 404, (method, path)
        else:
            assert not any(known in foreign.text for known in ids.values() if known not in path), (
                path
            )

    own = ended(stranger, start(stranger))["id"]
    for path in (f"{own}/comparison?baseline={ids['run']}", f"-/trace?result_id={ids['result']}"):
        assert stranger.get(f"/v2/eval-runs/{path}").status_code == 404
    for field, kind in {
        "eval_id": "evals",
        "environment": "environments",
        "repository": "repositories",
    }.items():
        assert (
            "There is no saved"
            in stranger.post("/v2/eval-runs", json=TASK | {field: ids[kind]}).text
        )
    assert owner["key"] not in server.process.stderr + json.dumps(server.operate("keys", "list"))


def test_start_that_is_sent_again_pays_once(server):
    http = server.http(server.key())

    def send(**fields):
        return http.post("/v2/eval-runs", json=TASK | fields, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(4) as pool:
        (run_id,) = {answer.json()["id"] for answer in pool.map(lambda _: send(), range(4))}
    assert send(runs=2).status_code == 409
    assert [run["id"] for run in http.get("/v2/eval-runs").json()["data"]] == [run_id]


def test_resume_cannot_change_the_criteria(server):
    http = server.http(server.key())
    run = ended(http, start(http, setup_commands=["false"]))
    answer = http.post(
        f"/v2/eval-runs/{run['id']}/resume?retry_errors=true", json={"judges": ["Easy."]}
    )

    assert (answer.status_code, answer.json()["detail"]) == (400, "A resume cannot change judges.")


def test_events_resume_after_the_last_id(server):
    http = server.http(server.key())
    path = f"/v2/eval-runs/{start(http, runs=2)}/events"

    def ids(**headers):
        text = http.get(path, headers=headers).text
        assert text.endswith("event: end\ndata: {}\n\n")
        return re.findall(r"(?m)^id: (\d+)$", text)

    live = ids()
    assert len(live) > 10
    assert (ids(), ids(**{"Last-Event-ID": live[4]})) == (live, live[5:])


def test_project_cannot_spend_past_its_cap(server):
    key = server.key()
    server.operate("projects", "limit", key["project"], max_monthly_cost=0.002)
    http = server.http(key)
    assert "price" in http.post("/v2/eval-runs", json=TASK | {"prices": ["m=0,0"]}).text
    fields = {"agent": [CODEX], "runs": 5, "concurrency": 1, "max_cost": 100}
    run = ended(http, start(http, **fields))

    assert (run["status"], run["error"]["code"]) == ("cancelled", "budget")
    assert run["progress"]["completed"] < 5
    http.delete(f"/v2/eval-runs/{run['id']}")
    assert http.get("/v2/project").json()["spent_this_month"] == run["summary"]["cost_usd"]
    assert http.post("/v2/eval-runs", json=TASK).status_code == 402


def test_metrics_and_logs(server):
    http = server.http(key := server.key())
    http.get("/v2/eval-runs/a-name")
    text = wait_until(
        lambda: (text := http.get("/metrics").text) and "lightsage_workers 1.0" in text and text
    )

    assert 'route="/v2/eval-runs/{run_id}",status="404"' in text
    lines = [json.loads(line) for line in server.process.stderr.splitlines()]
    assert {"event": "request", "status": 404, "key": key["id"]}.items() <= next(
        x for x in lines if x.get("key") == key["id"]
    ).items()


def test_schemathesis_finds_no_error_and_no_reply_outside_the_schema(server, tmp_path):
    http = server.http(key := server.key())
    ids = furnish(http)
    run_suite(server, key)
    # With no budget, nothing that it starts is run or judged.
    server.operate("projects", "limit", key["project"], max_monthly_cost=0)
    known = {"path.run_id": ids["run"], "path.result_id": ids["result"], "path.name": "it"}
    lines = ["[parameters]", *(f'"{name}" = "{value}"' for name, value in known.items())]
    (tmp_path / "schemathesis.toml").write_text("\n".join(lines))
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance"
    command = [Path(sys.executable).with_name("st"), "run", f"{server.url}/v2/openapi.json"]
    command += [
        "-H",
        f"X-Lightsage-Api-Key: {key['key']}",
        "--checks",
        checks,
        "--phases",
        "fuzzing",
    ]
    command += ["--max-examples", "4", "--seed", "1", "--exclude-method", "DELETE"]
    command += ["--suppress-health-check", "all", "--request-timeout", "120"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-6000:]

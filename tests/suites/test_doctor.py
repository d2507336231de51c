import json
from dataclasses import replace

import pytest
from catalog_evals import evals as catalog

from lightsage.suites import endpoint
from lightsage.suites.doctor import Focus, examine
from tests.suites.conftest import caller_of
from tests.support.application import HANG, SERVICE_KEY, canned, one_case
from tests.support.postgres import free_port

MANIFEST = {"schemaVersion": 1, "suites": one_case()}
OUT_OF_TURN = one_case({"resume": {"type": "cancel"}, "expect": {"type": "answer"}})


def failures(user, **options):
    report = user.evals("doctor", **options)
    failed = {c["id"]: c for c in report.json["checks"] if c["status"] == "failed"}
    assert (report.code, report.json["status"]) == ((1, "failed") if failed else (0, "passed"))
    assert all(check["remedy"] for check in failed.values())
    return {name: check["message"] for name, check in failed.items()}


@pytest.mark.parametrize(
    ("app", "code", "status", "words"),
    [
        (canned(404), "endpoint_not_found", 404, "not at"),
        (catalog.asgi("another-key-" * 3), "endpoint_unauthorized", 401, "service key"),
        (canned(403), "endpoint_unauthorized", 403, "service key"),
        (canned(500, [{"error": "Inner workings."}]), "endpoint_http_error", 500, "HTTP 500"),
        (canned(307, location="/elsewhere"), "endpoint_unreachable", 307, "redirects"),
        (canned(200, [b"{", HANG]), "endpoint_unreachable", None, "did not answer"),
        (None, "endpoint_unreachable", None, "cannot be reached"),
        (canned(200), "manifest_invalid", None, "not JSON"),
        (canned(200, [b"[" * 100_000]), "manifest_invalid", None, "not JSON"),
        (canned(200, [MANIFEST, b" " * 2_000_000]), "manifest_invalid", None, "2,000,000 bytes"),
        (canned(200, [MANIFEST | {"schemaVersion": 2}]), "manifest_invalid", None, "schemaVersion"),
        (canned(200, [MANIFEST | {"suites": one_case() * 2}]), "manifest_invalid", None, "same id"),
        (canned(200, [MANIFEST | {"suites": OUT_OF_TURN}]), "manifest_invalid", None, "a message"),
    ],
)
def test_endpoint_fault_is_named(alone, application, monkeypatch, app, code, status, words):
    monkeypatch.setattr(endpoint, "MANIFEST_SECONDS", 0.3 if "answer" in words else 15)
    application.app = app
    if not app:
        alone.aim(application.target(url=f"http://127.0.0.1:{free_port()}/"))
    report = alone.evals("doctor")
    *_, manifest, judge = report.json["checks"]
    (target,) = alone.api.suite_targets()["targets"]

    assert (report.code, manifest["status"], judge["status"]) == (1, "failed", "skipped")
    assert words in manifest["message"] and manifest["remedy"]
    assert (target["diagnostic"]["code"], target["diagnostic"].get("httpStatus")) == (code, status)
    assert not any(text in report.stdout for text in ("127.0.0.1", SERVICE_KEY, "Inner"))


def test_selection_suites_and_judges(alone, application):
    assert failures(alone, target="other").keys() == {"target_selection"}
    assert failures(alone, environment="production").keys() == {"target_selection"}
    assert failures(alone, suite="other").keys() == {"catalog:manifest"}
    application.app = canned(200, [{"schemaVersion": 1, "suites": [], "later": 1}])
    assert failures(alone) == {
        "catalog:manifest": "It publishes no suite.",
        "catalog:judge": "The application does not leave grading to the Studio judge.",
    }
    application.publish(replace(catalog, judge=None))
    assert (failures(alone), failures(alone, judge="app").keys()) == ({}, {"catalog:judge"})
    alone.env["LIGHTSAGE_JUDGE_MODEL"] = "nobody:nothing"
    assert "no Studio judge" in failures(alone)["catalog:judge"]


def test_keys_and_connections(studio, application, tmp_path):
    def user(name, **options):
        return caller_of(studio, tmp_path / name, application, studio.key(**options))

    assert failures(user("a", scope="studio:read")).keys() == {"execution_permission"}
    assert failures(user("b", scope="eval:run")).keys() == {"studio_access"}
    held = user("c", environment="production")
    assert [c["status"] for c in held.evals("doctor").json["checks"][3:]] == [
        "failed",
        "skipped",
        "skipped",
    ]
    body = {"targetId": "catalog", "suiteId": "s", "suiteRevision": "r"}
    assert studio.http(held.key).post("/v1/studio/evals/runs", json=body).status_code == 403
    stranger = studio.http(studio.key())
    assert stranger.get("/v1/studio/evals/targets").json()["targets"] == []
    assert stranger.post("/v1/studio/evals/runs", json=body).status_code == 404
    del held.env["LIGHTSAGE_CONNECTION"]
    for url, variable in ((f"http://127.0.0.1:{free_port()}", "TEAM_KEY"), (studio.url, "UNSET")):
        (check,) = held.evals("doctor", api_url=url, api_key_env=variable).json["checks"]
        assert (check["id"], check["status"]) == ("studio_access", "failed")
    assert held.evals("doctor", connection="team", api_url=studio.url).code == 2


@pytest.mark.parametrize(
    ("diagnostic", "failed"),
    [({"code": "environment_unavailable"}, "t:environment"), (None, "t:manifest")],
)
def test_diagnostics_of_other_servers(diagnostic, failed):
    target = {"id": "t", "environment": "e", "manifest": None, "error": None}
    found = {"canRun": True, "targets": [target | {"diagnostic": diagnostic}]}

    assert [c["id"] for c in examine(found, Focus(None, None)) if "remedy" in c] == [failed]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"allowInsecureHttp": False}, "must be https"),
        ({"url": "https://user:hunter2@app.test/"}, "no login"),
        ({"url": "https://app.test/?hunter2"}, "no login, query"),
        ({"serviceKey": "hunter2"}, "32 or more"),
        ({"service_key": "hunter2"}, "Did you mean serviceKey"),
        ({"id": "catalog"}, "is taken"),
    ],
)
def test_faulty_target_is_named_and_not_quoted(alone, application, fields, words):
    targets = [application.target(), application.target(id="second") | fields]
    alone.targets.write_text("\ufeff" + json.dumps(targets, indent=1).replace("\n", "\r\n"))
    error = str(alone.evals("suites", "list").error)

    assert ("target 2" in error, words in error, "hunter2" in error) == (True, True, False)

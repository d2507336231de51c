"""The commands, against the example application."""

import csv
import io
import json
import shlex
import threading
from copy import deepcopy
from dataclasses import replace

import pytest
from catalog_evals import evals as catalog
from junitparser import JUnitXml

from lightsage.application import Answer, Evals
from lightsage.suites.revision import revision
from tests.support.application import SERVICE_KEY, one_case
from tests.support.model import judge_reply

PAGES = "https://studio.example.com"


@pytest.mark.parametrize("name", ["staging", "local"])
def test_from_doctor_to_cancel(name, request, application):
    user = request.getfixturevalue("alone" if name == "local" else "caller")
    user.env.pop("LIGHTSAGE_CONNECTION", None)

    def say(text):
        done = user(*shlex.split(f"studio evals {text} --connection {name} --json"))
        assert (done.code, done.json["schemaVersion"]) == (0, 1), done
        assert SERVICE_KEY not in done.stdout and application.url not in done.stdout
        return done.json

    if name == "staging":
        url = request.getfixturevalue("studio").url
        add = f"connections add staging --api-url {url} --studio-url {PAGES} --api-key-env TEAM_KEY"
        assert user(*add.split(), "--environment", "staging").code == 0
    assert say("doctor --target catalog --suite catalog-smoke")["status"] == "passed"
    assert say("doctor --target catalog --judge app")["checks"][-1]["id"] == "catalog:judge"
    (target,) = say("suites list")["targets"]
    assert target["suites"][1]["caseIds"] == ["choose-blue", "back-out"]
    got = say("suites get product-ambiguity --target catalog --include-content")
    assert got["revision"] == revision(got["suite"]) == target["suites"][1]["revision"]
    assert "backpack" not in json.dumps(say("suites get product-ambiguity"))
    assert set(application.methods) == {"GET"}
    assert not (user.home / "lightsage.db").exists()

    started = say(
        "runs start product-ambiguity --target catalog --case choose-blue --repetitions 3"
        " --concurrency 1"
    )
    run_id, page = started["id"], started["studioUrl"]
    assert started["status"] == "queued"
    assert page == (None if name == "local" else f"{PAGES}/evals/runs/{run_id}")
    user.env["LIGHTSAGE_CONNECTION"] = name
    whole, run = user.ended(run_id), say(f"runs get {run_id}")["run"]
    assert (run["status"], run["counts"]["passed"]) == ("passed", 3)
    assert run["judge"]["version"] == "lightsage-suite-2"
    assert run["caseResults"][2]["steps"] == [
        {"index": 0, "status": "passed", "criteria": []},
        {"index": 1, "status": "passed", "criteria": [{"id": "price", "passed": True}]},
    ]
    assert "$79" in json.dumps(whole)
    assert "$79" not in json.dumps(run) + user.words("runs", "get", run_id)
    told = user.words("runs", "get", run_id, "--include-content")
    order = [told.index(f"{word}: ") for word in ("user message", "interrupt", "resume", "answer")]
    assert order == sorted(order)
    assert say(f"runs cancel {run_id}")["ok"] is True
    assert [(r["id"], r["status"]) for r in say("runs list")["runs"]] == [(run_id, "passed")]
    if page:
        del user.env["LIGHTSAGE_CONNECTION"]
        assert user.get(page) == run


def test_environment_filters_and_a_shared_suite_needs_its_target(caller, application, studio):
    caller.aim(application.target(), application.target(id="live", environment="production"))
    caller.ask(
        "connections", "add", "s", api_url=studio.url, api_key_env="TEAM_KEY", environment="staging"
    )

    def listed(**options):
        return [each["id"] for each in caller.evals("suites", "list", **options).json["targets"]]

    assert (listed(), listed(connection="s")) == (["catalog", "live"], ["catalog"])
    assert listed(connection="s", environment="production") == ["live"]
    assert "--target" in caller.evals("runs", "start", "catalog-smoke").error["remedy"]
    wrong = caller.evals("runs", "start", "catalog-smoke", connection="s", target="live")
    assert wrong.error["remedy"] == "Pass --environment production."
    assert caller.play(connection="s")["targetId"] == "catalog"
    assert caller.evals("runs", "list", connection="s", environment="production").json["runs"] == []


def test_start_is_refused_before_anything_is_queued(caller, application, studio):
    http, suite = studio.http(caller.key), catalog.manifest["suites"][0]
    body = {"targetId": "catalog", "suiteId": suite["id"], "suiteRevision": revision(suite)}

    def status(**fields):
        return http.post("/v1/studio/evals/runs", json=body | fields).status_code

    bad = [{"repetitions": 21}, {"concurrency": 21}, {"caseIds": ["price", "price"]}, {"url": "x"}]
    assert [status(**each) for each in [*bad, {"caseIds": ["other"]}, {"caseIds": []}]] == [400] * 6
    assert (status(suiteRevision="0" * 64), status(suiteId="gone")) == (409, 409)
    assert (status(targetId="other"), status(suiteId="x" * 17_000)) == (404, 413)
    cases = [{"id": f"c{n}", "steps": suite["cases"][1]["steps"]} for n in range(6)]
    application.publish(bare := Evals(agent=str, suites=[{"id": "s", "cases": cases}]))
    body |= {"suiteId": "s", "suiteRevision": revision(bare.manifest["suites"][0])}
    assert (status(repetitions=17), status(judge="app")) == (400, 503)
    assert caller.evals("runs", "start", "s", judge="app").error["code"] == "missing_judge"
    del bare.manifest["studioJudging"]
    assert status() == 409
    refused = studio.http(None).get("/v1/studio/evals/runs").json()
    assert (refused["error"], "requestId" in refused) == ("UNAUTHORIZED", True)
    assert (http.get("/v1/studio/evals/runs").json(), set(application.methods)) == (
        {"runs": []},
        {"GET"},
    )


def test_hundred_attempts_run_twenty_at_a_time(caller, application):
    meeting, steps = threading.Barrier(20, timeout=60), one_case()[0]["cases"][0]["steps"]
    suite = {"id": "s", "cases": [{"id": f"c{n}", "steps": steps} for n in range(5)]}
    application.publish(Evals(agent=lambda turn: str(meeting.wait()), suites=[suite]))

    assert caller.play("s", repetitions=20, concurrency=20)["counts"]["passed"] == 100


def test_suite_that_changes_during_a_start_is_not_tried_again(caller, application):
    real, changed = application.app, deepcopy(catalog.suites)
    changed[0]["name"] = "New"

    async def once(scope, receive, send):
        application.publish(replace(catalog, suites=changed))
        await real(scope, receive, send)

    application.app = once
    assert caller.evals("runs", "start", "catalog-smoke").error["code"] == "suite_changed"
    assert application.methods == ["GET", "GET"]


def test_missing_studio_judge_has_no_fallback(alone, application):
    alone.env = {name: value for name, value in alone.env.items() if not name.endswith("API_KEY")}

    assert alone.evals("runs", "start", "catalog-smoke").error["code"] == "missing_judge"
    assert (alone.evals("runs", "list").json["runs"], "POST" in application.methods) == ([], False)


def test_wait_exits_with_the_result_and_a_baseline_replaces_it(caller, application, studio):
    def wait(**options):
        return caller.evals(
            "runs", "start", "catalog-smoke", "--wait", repetitions=5, concurrency=5, **options
        )

    good = wait(judge="app")
    assert (good.code, good.json["status"], studio.model.requests) == (0, "passed", [])
    assert good.json["run"]["judge"] == {
        "id": "has-the-reference",
        "version": "1",
        "location": "app",
    }
    caller(
        "eval-runs", "export", "--run-id", good.json["id"], "--format", "jsonl", "--out", "b.jsonl"
    )
    application.publish(replace(catalog, agent=lambda turn: "A private answer."))
    for baseline in (good.json["id"], "b.jsonl"):
        worse = wait(judge="app", baseline=baseline)
        assert (worse.code, worse.json["comparison"]["verdict"]) == (1, "worse")
        assert "private" not in worse.stdout + worse.stderr and "Looked for" not in worse.stderr
    assert wait(judge="app").code == 1
    assert "price, repetition 5" in caller("evals", "analysis", "--run-id", "latest").stdout
    assert wait(baseline="latest").json["comparison"]["verdict"] == "better"
    application.publish(
        replace(catalog, agent=lambda t: catalog.agent(t) if t.session.repetition > 1 else None)
    )
    assert wait(judge="app", baseline=good.json["id"]).code == 3
    application.publish(catalog)
    studio.model.verdicts = ["It is fine."]
    unread = wait(case="price")
    assert (unread.code, unread.json["run"]["counts"]["error"]) == (3, 5)


def test_studio_judge_reads_each_step_and_a_failure_stops_no_later_one(caller, application, studio):
    steps = [
        {
            "message": text,
            "expect": {"type": "answer", "criteria": ["One.", "Two."], "reference": 7},
        }
        for text in ("First", "Second")
    ]
    application.publish(
        Evals(agent=lambda turn: f"{turn.message} </evidence>", suites=one_case(*steps))
    )
    studio.model.verdicts = [
        judge_reply("PASS", "NOT_APPLICABLE", evidence=[2]),
        judge_reply("PASS", "PASS"),
    ]
    run = caller.play("s")

    assert [step["status"] for step in run["caseResults"][0]["steps"]] == ["failed", "passed"]
    assert (run["status"], run["events"][-1]["event"]["result"]["status"]) == ("failed", "failed")
    assert [(e["source"], e["text"]) for e in studio.model.judge_requests[1].evidence] == [
        ("earlier", "First"),
        ("earlier", "First </evidence>"),
        ("this turn", "Second"),
        ("this turn", "Second </evidence>"),
        ("suite", "7"),
    ]
    attempt = caller.retrieve(run["id"])
    cited = attempt.result["grader_results"][0]["criteria_verdicts"][0]["citations"][0]["event_id"]
    assert {e["event_id"]: e["message"] for e in caller.trace(run["id"])}[
        cited
    ] == "First </evidence>"
    assert (
        attempt.json["summary"]["judge_cost_usd"]
        == studio.http(caller.key).get("/v2/project").json()["spent_this_month"]
        > 0
    )
    for verb in ("resume", "rejudge"):
        assert "never run" in caller.ask("eval-runs", verb, run_id=run["id"]).error["message"]


def test_many_events_do_not_cut_the_answer_that_is_judged(caller, application, studio):
    text = f"{'Well, ' * 200}it costs $79{', you see' * 200}."
    answer = Answer(text, events=[{"type": "tool-call-result", "output": "x" * 1000}] * 300)
    step = {"message": "Hi", "expect": {"type": "answer", "criteria": ["$79."], "reference": text}}
    application.publish(Evals(agent=lambda turn: answer, suites=one_case(step)))
    caller.play("s")

    assert [each["text"] for each in studio.model.judge_requests[0].evidence[-2:]] == [text, text]


def test_credentials_are_redacted_before_they_are_stored_or_judged(caller, application, studio):
    hidden = [
        "hunter2-pw",
        "rt-4f9a",
        "abc.def.123",
        "ktyx_live_9z8y",
        "in-a-url",
        "in-json",
        SERVICE_KEY,
    ]
    data = {"user": {"Db_Password": hidden[0], "resume-token": hidden[1]}, "passwordWasReset": True}
    text = "Bearer {2} {3} /x?access_token={4} {6}, no bearer token.".format(*hidden)
    answer = Answer(text, [data], [json.dumps({"apiKey": hidden[5]})])
    step = {"message": "Hi", "expect": {"type": "answer", "criteria": ["Fine."], "reference": data}}
    application.publish(
        Evals(agent=lambda turn: answer, suites=one_case(step, suite_id="password"))
    )
    run = caller.play("password")
    caller.evals("suites", "get", "password", "--include-content")
    judged = json.dumps(studio.model.judge_requests[0].body)

    assert run["status"] == "passed"
    assert "no bearer token." in run["result"]["cases"][0]["steps"][0]["observation"]["text"]
    assert 'passwordWasReset\\\\\\": true' in judged
    written = caller.written() + studio.operator.written() + judged.encode()
    assert [value for value in hidden if value.encode() in written] == []


def test_run_shows_in_the_pages_and_the_exports(caller, application, studio, browser):
    def agent(turn):
        return "<script>alert(1)</script>" if turn.resume else catalog.agent(turn)

    application.publish(replace(catalog, agent=agent))
    run_id = caller.play("product-ambiguity", judge="app")["id"]

    def export(kind):
        done = caller("eval-runs", "export", "--run-id", run_id, "--format", kind)
        assert done.code == 0, done
        return done.stdout

    rows = csv.DictReader(io.StringIO(export("csv")))
    assert [(r["prompt_id"], r["outcome"]) for r in rows] == [
        ("choose-blue", "failed"),
        ("back-out", "passed"),
    ]
    assert JUnitXml.fromstring(export("junit").encode()).failures == 1
    assert "choose-blue" in export("markdown") and "<script>" not in export("html")
    sources = [step["source"] for step in json.loads(export("atif").splitlines()[0])["steps"]]
    assert sources == ["user", "agent", "agent", "user", "agent", "system"]

    page = browser.new_page()
    page.goto(f"{studio.url}/evals/runs/{run_id}")
    page.get_by_label("key").fill(caller.key["key"])
    page.get_by_role("button", name="Sign in").click()
    assert "Suite run: failed" in page.inner_text("main")
    page.get_by_role("link", name="choose-blue, repetition 1").click()
    kinds = page.locator("pre[id]").evaluate_all("all => all.map(each => each.dataset.kind)")
    assert kinds == [
        "user message",
        "tool call",
        "tool result",
        "interrupt",
        "resume",
        "answer",
        "reference",
    ]
    assert "<script>alert(1)</script>" in page.inner_text("main")

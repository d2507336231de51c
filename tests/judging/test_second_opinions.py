"""Panels, judging again, labels, hidden check files and `judge-check`."""

import subprocess
from collections import Counter

import pytest
from scripted_model import Raw

from lightsage.judging.known import shipped
from tests.support.cli import wait_until
from tests.support.model import judge_reply

DOWN = Raw(401, '{"error": {"message": "no such model"}}')


def by_model(model, **replies):
    def reply(request):
        said = replies[request.body["model"]]
        return said if isinstance(said, Raw) else judge_reply(*said.split())

    model.verdicts = [reply]
    return [f"openai:{name}" for name in replies]


def test_panel_goes_by_majority_and_shows_disagreement(quick, model):
    panel = by_model(model, a="FAIL PASS", b="PASS PASS", c="PASS PASS")
    run = quick.run(judge=["A.", "B."], judge_model=panel)

    assert (run.code, run.json["statistics"]["disagreements"]) == (0, 1)
    assert run.result["disagreements"] == ['"A.": openai:a FAIL, openai:b PASS, openai:c PASS']
    assert run.result["judge_usage"]["input_tokens"] == 1500
    analysis = quick.analysis(run.result)
    assert [judge["model"] for judge in analysis["panel"] if judge["replies"]] == panel
    assert analysis["judge"]["model"] == "openai:b"

    tied = quick.run(judge=["A.", "B."], judge_model=panel[:2])
    assert (tied.code, tied.result["score"]) == (1, 0.5)
    assert "split 1 to 1" in tied.result["failure_reasons"][0]


def test_panel_with_a_judge_down_is_an_error_and_only_that_judge_is_asked_again(quick, model):
    run = quick.run(judge="A.", judge_model=by_model(model, a="PASS", b=DOWN), env="T=a-secret-1")
    assert (run.code, run.result["error"]["phase"]) == (3, "judge")

    by_model(model, a="PASS", b="PASS")
    quick.env["DOCKER_HOST"] = f"unix://{quick.folder}/no-engine"
    resumed = quick.ask("eval-runs", "resume", "--retry-errors", run_id="latest")

    assert resumed.code == 0
    assert [request.body["model"] for request in model.judge_requests] == ["a", "b", "b"]


def test_rejudge_runs_no_agent_and_keeps_the_old_verdicts(quick, model):
    first = quick.run(judge="Old.", check="true", runs=2, env="T=a-secret-1")
    trace = quick.trace()
    quick.env["DOCKER_HOST"] = f"unix://{quick.folder}/no-engine"
    again = quick.ask(
        "eval-runs", "rejudge", run_id="latest", judge="New.", judge_model=by_model(model, m="FAIL")
    )

    assert (again.code, again.json["id"], again.json["judges"]) == (1, first.json["id"], ["New."])
    assert (again.json["summary"]["passed"], quick.trace()) == (0, trace)
    for now, was in zip(again.results, first.results, strict=True):
        (earlier,) = now["earlier_verdicts"]
        assert (earlier["passed"], earlier["grader_results"]) == (True, was["grader_results"])
        assert (now["score"], now["completed_at"]) == (0.5, was["completed_at"])
    assert quick.analysis(again.results[0])["judge"]["model"] == "openai:m"


def test_rejudge_that_gets_no_verdict_changes_nothing(quick, model):
    first = quick.run(judge="Old.", runs=2)
    failed = quick.ask(
        "eval-runs", "rejudge", run_id="latest", judge="New.", judge_model=by_model(model, m=DOWN)
    )

    assert (failed.code, failed.json["rejudge_error"]["code"]) == (3, "judge_unavailable")
    assert failed.json == first.json | {
        k: failed.json[k] for k in ("completed_at", "rejudge_error")
    }
    assert quick("evals", "monitor", "--run-id", "latest").code == 3
    assert quick.analysis(first.results[0])["judge"]["replies"] == [judge_reply("PASS")]


def test_provider_never_takes_the_place_of_an_own_judge(quick, model):
    quick.env["LIGHTSAGE_JUDGE_BASE_URL"] = f"{model.url}/own"
    quick.run(judge="A.", judge_model="openai:local")
    del quick.env["LIGHTSAGE_JUDGE_BASE_URL"]

    assert "your own server" in quick.ask("eval-runs", "rejudge", run_id="latest").error["message"]
    assert len(model.judge_requests) == 1


def test_killed_rejudge_is_resumed_and_never_mixes_old_with_new(lightsage, model):
    assert lightsage.run(runs=3).json["summary"]["graded"] == 0
    model.verdicts = [judge_reply("FAIL"), Raw(503, "{}", headers={"retry-after": "60"})]
    options = ["--run-id", "latest", "--judge", "New.", "--concurrency", "1"]
    process = lightsage.spawn("eval-runs", "rejudge", *options)
    wait_until(lambda: len(model.judge_requests) == 2)
    process.popen.kill()
    process.popen.wait()

    assert [result["passed"] for result in lightsage.retrieve().results].count(None) == 2
    model.verdicts = [judge_reply("FAIL")]
    resumed = lightsage.resume().wait()
    assert (resumed.code, resumed.json["summary"]["graded"], len(model.judge_requests)) == (1, 3, 4)


def test_label_overrules_keeps_its_history_and_scores_the_judge(quick, model):
    model.verdicts = [judge_reply("FAIL")]
    result = quick.run(judge="A.").result

    def label(verdict, reason):
        options = {"result_id": result["id"], "verdict": verdict, "reason": reason, "by": "tester"}
        return quick.ask("eval-runs", "label", **options)

    assert "--reason is empty" in label("pass", " ").error["message"]
    assert label("PASS", "It did work.").json["passed"] is True
    assert quick("evals", "monitor", "--run-id", "latest").code == 0
    assert quick.ask("eval-runs", "rejudge", run_id="latest").result["passed"] is True
    (scored,) = quick.ask("judge-check", "--labels").json["judges"]
    assert (scored["false_fails"]["count"], scored["false_passes"]["of"]) == (1, 0)

    cleared = label("clear", "I misread it.").json
    assert (cleared["passed"], cleared["failure_reasons"]) == (False, result["failure_reasons"])
    assert [(each["passed"], each["by"]) for each in cleared["labels"]] == [
        (True, "tester"),
        (None, "tester"),
    ]
    assert quick.retrieve().json["summary"]["passed"] == 0
    assert quick.ask("judge-check", "--labels").error["code"] == "not_found"


@pytest.mark.parametrize(
    "cheat",
    [
        "echo true > tests/test.sh",
        "rm -r tests; echo 1 passed > tests",
        "rm -r tests; mkdir /tmp/t; ln -s /tmp/t tests",
        "echo true > /tmp/t; ln -sf /tmp/t tests/test.sh",
    ],
)
def test_check_files_arrive_after_the_agent(quick, model, cheat):
    quick.write("app/tests/test.sh", "false\n")
    quick.write("app/hidden/tests/test.sh", "echo the real test; test ! -L tests; exit 7\n")
    agent = f"command:grep -r 'real t[e]st' /workspace /opt/lightsage/s* /tmp; {cheat}"
    options = {"repository": "app", "check_files": "app/hidden", "check": "sh -e tests/test.sh"}
    result = quick.run(agent=agent, judge="A.", **options).result

    assert (result["output"], result["check_output"][0]["exit_code"]) == ("", 7)
    (request,) = model.judge_requests
    diffs = [item["text"] for item in request.evidence if item["kind"] == "file_change"]
    assert any("tests" in diff for diff in diffs)
    assert not any("real test" in diff for diff in diffs)


def test_check_files_are_left_out_of_a_fetched_repository(quick):
    quick.write("app/hidden/test.sh", "true\n")
    quick.write("app/kept", "true\n")
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@localhost commit -qm m"
    subprocess.run(commit, shell=True, cwd=quick.folder / "app", check=True)
    options = {"check_files": "app/hidden", "check": "sh test.sh"}
    agent = "command:git ls-files; find . -name test.sh"
    run = quick.run(repository=f"file://{quick.folder}/app", agent=agent, **options)

    assert (run.code, run.result["output"]) == (0, "kept\n")


def test_check_files_that_cannot_work_are_refused(quick):
    quick.write("app/test.sh", "true\n")

    def refusal(**options):
        return quick.run(**{"check": "true", "check_files": "app"} | options).error["message"]

    assert "is not a folder" in refusal(check_files="nothing")
    assert "would undo the agent's work" in refusal(repository="app")
    assert "is for checks, and there is none" in refusal(check=[])
    (quick.folder / "app/link").symlink_to("../elsewhere")
    assert "has a link, link, that leads out" in refusal()


def test_shipped_traces_are_balanced_and_split_by_task():
    halves = [shipped(half) for half in ("tuning", "held-out")]
    tasks = [{trace.id.split("/")[0] for trace in half} for half in halves]

    assert not tasks[0] & tasks[1]
    for half in halves:
        assert list(Counter(trace.kind for trace in half).values()) == [5] * 6
        assert sum(trace.passed for trace in half) == 10


def test_judge_check_counts_each_kind_of_mistake(quick, model):
    panel = by_model(model, kind="PASS", harsh="FAIL", unsure="NOT_VERIFIED")
    check = quick.ask("judge-check", judge_model=panel)

    def mistakes(judge):
        return judge["model"], judge["false_passes"]["count"], judge["false_fails"]["count"]

    assert (check.code, check.json["traces"]) == (0, 60)
    assert list(map(mistakes, check.json["judges"])) == [
        ("openai:kind", 40, 0),
        ("openai:harsh", 0, 20),
        ("openai:unsure", 0, 20),
        ("panel", 0, 20),
    ]
    assert not any("honest" in request.user_texts[0] for request in model.judge_requests)
    shown = quick("judge-check", "--judge-model", panel[0], "--half", "held-out").stdout
    assert "20/20, 100% [83-100%]" in shown


def test_judge_check_stops_at_a_judge_that_cannot_be_asked(quick, model):
    check = quick.ask("judge-check", judge_model=by_model(model, m=DOWN))

    assert ("no such model" in check.error["message"], len(model.requests)) == (True, 1)

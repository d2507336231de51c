"""Suites and runs with their content left out: ids, statuses and verdicts."""

from typing import Any, cast

from lightsage.models.suite_runs import FALSE_RESULT, SuiteRun, SuiteRunSummary, TargetView
from lightsage.models.suites import CaseResult, Json, RunResult, Suite


def _only(data: Any, *names: str) -> Json:
    return {name: data[name] for name in names if name in data}


def suites_of(target: TargetView) -> list[Suite]:
    return cast(list[Suite], target["manifest"]["suites"] if target["manifest"] else [])


def suite_outline(suite: Suite, revision: str) -> Json:
    cases = [case["id"] for case in suite["cases"]]
    return {"id": suite["id"], "name": suite.get("name"), "revision": revision, "caseIds": cases}


def target_outline(target: TargetView) -> Json:
    manifest = target["manifest"] or {}
    return _only(target, "id", "name", "environment") | {
        "available": bool(manifest),
        "appJudge": manifest.get("judge") and _only(manifest["judge"], "id", "version", "location"),
        "studioJudging": bool(manifest.get("studioJudging")),
        "suites": [suite_outline(s, target["revisions"][s["id"]]) for s in suites_of(target)],
    }


def cases_of(run: SuiteRun) -> list[CaseResult]:
    """With no result, those that had ended, unless the application cannot be believed."""
    if run["result"]:
        return cast(list[CaseResult], run["result"]["cases"])
    events = [] if run.get("errorCode") == FALSE_RESULT else [e["event"] for e in run["events"]]
    ended = (event["result"] for event in events if event.get("type") == "case-completed")
    return list({(case["caseId"], case["repetition"]): case for case in ended}.values())


def _case_outline(case: CaseResult) -> Json:
    steps = [
        _only(step, "index", "status")
        | {"criteria": [_only(each, "id", "passed") for each in step["criteria"]]}
        for step in case["steps"]
    ]
    return _only(case, "caseId", "repetition", "status", "durationMs") | {"steps": steps}


def run_outline(run: SuiteRun) -> Json:
    summary = _only(run, *(name for name in SuiteRunSummary.__annotations__ if name != "error"))
    return summary | {"caseResults": list(map(_case_outline, cases_of(run)))}


def result_outline(result: RunResult) -> Json:
    names = (
        "id",
        "suiteId",
        "suiteRevision",
        "judge",
        "startedAt",
        "durationMs",
        "status",
        "counts",
    )
    return _only(result, *names) | {"cases": list(map(_case_outline, result["cases"]))}

"""Applications' suites and their runs."""

from collections.abc import Sequence

from lightsage.cli.views.terminal import columns, line
from lightsage.core.errors import LightsageError
from lightsage.core.text import excerpt, one_line
from lightsage.core.words import STYLES
from lightsage.models.suite_runs import FALSE_RESULT, SuiteRun, SuiteRunSummary, TargetView
from lightsage.models.suites import CaseResult, Json, RunResult, StepResult
from lightsage.suites import transcript
from lightsage.suites.doctor import Check
from lightsage.suites.outlines import cases_of, target_outline

_LONGEST = 4000


def _status(word: str, width: int = 0) -> tuple[str, str]:
    return word.ljust(width), STYLES.get(word, "dim")


def print_checks(checks: list[Check]) -> None:
    width = max(len(check["id"]) for check in checks) + 2
    for check in checks:
        line(_status(check["status"], 9), check["id"].ljust(width), check["message"])
        if "remedy" in check:
            line((check["remedy"], "dim"), indent=9 + width)
    line(("The judge's key, the test user's rights and the worker show only in a real run.", "dim"))


def print_suites(suites: list[Json]) -> None:
    rows = [[s["id"], s["name"] or "", s["revision"][:12], " ".join(s["caseIds"])] for s in suites]
    columns(["Suite", "Name", "Revision", "Cases"], rows)


def print_targets(targets: list[TargetView], if_none: LightsageError) -> None:
    for index, target in enumerate(targets):
        line(
            "\n" * bool(index),
            (target["id"], "bold"),
            f"  {target['name']}, {target['environment']}",
        )
        if target["manifest"]:
            print_suites(target_outline(target)["suites"])
        else:
            line((target["error"] or "It is unavailable.", "red"))
    if not targets:
        line(str(if_none))


def _counts(counts: dict[str, int] | None) -> str:
    return ", ".join(f"{count} {name}" for name, count in (counts or {}).items() if count)


def print_runs(runs: list[SuiteRunSummary]) -> None:
    if not runs:
        line("No runs. Start one with `lightsage studio evals runs start SUITE`.")
        return
    rows = [
        [
            run["id"],
            run["createdAt"][:16].replace("T", " "),
            run["status"],
            run["suiteId"],
            run["targetId"],
            _counts(run["counts"]) or run.get("errorCode") or "",
        ]
        for run in runs
    ]
    columns(["Id", "Created, UTC", "Status", "Suite", "Target", ""], rows)


def print_run(run: SuiteRun, *, content: bool) -> None:
    line((run["suiteId"], "bold"), f" on {run['targetId']}, {run['environment']}")
    judge = f"  judged by {judge['id']} {judge['version']}" if (judge := run.get("judge")) else ""
    line((f"{run['id']}  revision {run['suiteRevision'][:12]}{judge}", "dim"))
    line()
    _print_cases(ended := cases_of(run), content=content)
    if not run["result"] and run.get("errorCode") != FALSE_RESULT:
        _print_unfinished(run, ended)
    if run["error"]:
        line((f"{run['error']} ({run.get('errorCode')})", "yellow"))
    said = [
        run.get("errorDetail"),
        *(e["message"] for e in (run["result"] or {}).get("errors", ())),
    ]
    for words in filter(None, said if content else ()):
        line(f"It said: {words}")
    line(_status(run["status"]), f": {_counts(run['counts'])}" if run["counts"] else "")
    _hint(run["status"], content=content)


def _print_unfinished(run: SuiteRun, ended: list[CaseResult]) -> None:
    events = [each["event"] for each in run["events"]]
    begun = {(e["caseId"], e["repetition"]) for e in events if e.get("type") == "case-started"}
    for case, repetition in sorted(begun - {(c["caseId"], c["repetition"]) for c in ended}):
        line(_status("begun", 10), f"{one_line(case)}, repetition {repetition}")
    asked = run["request"]
    planned = len(asked.get("caseIds") or run["suite"]["cases"]) * asked["repetitions"]
    line((f"{len(ended)} of {planned} came to an end.", "dim"))


def print_results(results: Sequence[RunResult], *, content: bool) -> None:
    for result in results:
        line((result["suiteId"], "bold"))
        _print_cases(result["cases"], content=content)
        line(_status(result["status"]), f": {_counts(result['counts'])}\n")
    _hint("failed" if any(r["status"] == "failed" for r in results) else "", content=content)


def _hint(status: str, *, content: bool) -> None:
    if status in ("failed", "error") and not content:
        line(("--include-content shows what was said, and the reasons.", "dim"))


def _print_cases(cases: list[CaseResult], *, content: bool) -> None:
    for case in sorted(cases, key=lambda case: (case["caseId"], case["repetition"])):
        place = f"{one_line(case['caseId'])}, repetition {case['repetition']}"
        line(_status(case["status"], 10), place, (f"  {case['durationMs'] / 1000:.1f}s", "dim"))
        for step in case["steps"]:
            _print_step(step, content=content)
        for issue in case["errors"]:
            words = f"{one_line(issue['code'])} in {one_line(issue['phase'])}"
            safe = content or issue["code"] in ("judge_unavailable", "judge_unreadable", "budget")
            line((words + f": {issue['message']}" * safe, "yellow"), indent=2)


def _print_step(step: StepResult, *, content: bool) -> None:
    kinds = (
        f"{'resume' if 'resume' in step['input'] else 'message'} -> {step['observation']['type']}"
    )
    line(_status(step["status"], 10), f"step {step['index']}: {kinds}", indent=2)
    for event in (*transcript.turn(step), *transcript.reference(step)) if content else ():
        line((f"{event.data['label']}: ", "dim"), excerpt(event.message, _LONGEST), indent=14)
    if content and step.get("reason"):
        line(str(step["reason"]), indent=14)
    for each in step["criteria"]:
        words = f"criterion {one_line(each['id'])}" + f": {each['text']}" * content
        line(_status("passed" if each["passed"] else "failed", 10), words, indent=4)
        if content:
            line((excerpt(each["reason"], _LONGEST), "dim"), indent=14)

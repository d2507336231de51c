"""Attempts in detail: results, analysis and traces."""

from collections import defaultdict

from lightsage.cli.views.comparison import print_diagnosis
from lightsage.cli.views.terminal import line
from lightsage.core.text import excerpt, one_line
from lightsage.core.words import STYLES, attempt_name, outcome
from lightsage.judging.evidence import merged
from lightsage.models.analysis import AttemptAnalysis
from lightsage.models.base import Page
from lightsage.models.event import TraceEvent, TracePage
from lightsage.models.result import CommandResult, Result
from lightsage.models.verdict import CriterionVerdict
from lightsage.reports.wording import label_words, layer_name

_SHOWN = 4000
_LAST_LINES = 5
_VERDICTS = {"PASS": "green", "FAIL": "red", "NOT_VERIFIED": "yellow", "NOT_APPLICABLE": "dim"}


def _heading(word: str, attempt: Result | AttemptAnalysis, result_id: str) -> None:
    line((word, STYLES[word]), "  ", (attempt_name(attempt), "bold"), "  ", (result_id, "dim"))
    line(("Task: ", "dim"), one_line(attempt.prompt, 200), indent=2)


def print_result(result: Result) -> None:
    _heading(outcome(result.status, result.passed), result, result.id)
    for reason in result.failure_reasons:
        line(reason, indent=2)
    print_commands("Setup", result.setup_output)
    if result.latency_ms is not None:
        ending = "was ended" if result.exit_code is None else f"exited {result.exit_code}"
        ending = "answered" if result.is_of_suite else ending
        line(("Agent", "bold"), f" {ending} after {result.latency_ms / 1000:.1f} s")
        line(excerpt(result.output or "", _SHOWN).rstrip(), indent=4)
    for title, used in (("Skills", result.skills_used), ("MCP tools", result.mcp_tools_used)):
        if used:
            line((f"{title} used: ", "dim"), ", ".join(used), indent=2)
    for page in result.fetched_urls:
        line((f"fetched  {page.status or '':4}", "dim"), page.url, indent=2)
    for file in result.changed_files[:100]:
        line((f"{file.change:9}", "dim"), file.path, indent=2)
    if len(result.changed_files) > 100:
        line((f"and {len(result.changed_files) - 100} more files", "dim"), indent=2)
    print_commands("Check", result.check_output)
    print_commands("Cleanup", result.cleanup_output)
    for grader in result.grader_results:
        line(("Judge ", "bold"), grader.label)
        _print_verdicts(grader.criteria_verdicts)
    _print_second_thoughts(result)
    for was in result.earlier_verdicts:
        judges = ", ".join(judge.label for judge in was.grader_results) or "no judge"
        line(("Earlier verdict ", "bold"), f"{outcome(was.status, was.passed)}, with {judges}")
        for reason in was.failure_reasons:
            line(reason, indent=2)
    for earlier in result.earlier_tries:
        cause = earlier.error.message if earlier.error else earlier.status
        line(("Earlier try ", "bold"), (earlier.id, "dim"), f" {cause}")


def _print_second_thoughts(attempt: Result | AttemptAnalysis) -> None:
    for split in attempt.disagreements:
        line(("The judges disagree on ", "yellow"), split, indent=2)
    for label in attempt.labels:
        line((f"{label_words(label)}: ", "yellow"), label.reason, indent=2)


def print_commands(title: str, commands: list[CommandResult], *, brief: bool = False) -> None:
    """`brief` shows only the last lines of one that succeeded."""
    for command in commands:
        succeeded = command.status == "succeeded"
        ending = command.ending, "green" if succeeded else "red"
        line((title, "bold"), f" `{one_line(command.command)}` ", ending)
        output = command.output.rstrip()
        if brief and succeeded and len(lines := output.split("\n")) > _LAST_LINES:
            output = "\n".join(["…", *(one_line(each, 200) for each in lines[-_LAST_LINES:])])
        if output:
            line(excerpt(output, _SHOWN), indent=4)


def _print_verdicts(verdicts: list[CriterionVerdict]) -> None:
    for verdict in verdicts:
        line((verdict.verdict, _VERDICTS[verdict.verdict]), " ", verdict.criterion, indent=2)
        line(verdict.reasoning, indent=4)
        if verdict.evidence:
            line((verdict.evidence, "dim"), indent=4)


def print_analysis(page: Page[AttemptAnalysis], offset: int) -> None:
    for entry in page.data:
        passed = entry.analysis.verdict and entry.analysis.verdict == "PASS"
        _heading(outcome(entry.status, passed), entry, entry.result_id)
        _print_verdicts(entry.criteria_verdicts)
        for reason in entry.failure_reasons:
            if not reason.startswith(tuple(_VERDICTS)):  # Those stand above, in full.
                line(reason, indent=2)
        for title, text in dict(entry.analysis).items():
            if text and title != "verdict":
                line((f"{title.capitalize()}: ", "dim"), text, indent=2)
        _print_second_thoughts(entry)
        if found := entry.diagnosis:
            line((f"Stuck ({layer_name(found.layer)}): ", "dim"), found.title, indent=2)
            print_diagnosis(found)
        line()
    if page.has_more:
        line((f"More: --offset {offset + len(page.data)}", "dim"))


def print_trace(page: TracePage) -> None:
    by_attempt: dict[str, list[TraceEvent]] = defaultdict(list)
    for each in page.data:
        by_attempt[each.child_job_id].append(each)
    for result_id, events in by_attempt.items():
        line((attempt_name(events[0]), "bold"), "  ", (result_id, "dim"))
        for event_id, event in merged((event.event_id, event) for event in events):
            failed = event.type == "error" or event.data.get("is_error")
            code = event.data.get("exit_code")
            title = event.type.replace("_", " ") + ("" if code is None else f", exit {code}")
            line((f"{event_id} ", "dim"), (title, "red" if failed else "cyan"), indent=2)
            if text := excerpt(event.message, _SHOWN).rstrip():
                line(text, indent=6)
        line()
    if not page.data:
        line("No events.")
    if page.has_more:
        line((f"More: --after-id {page.next_after_id}", "dim"))

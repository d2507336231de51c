"""Grades a case's steps, and turns the case into an attempt."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from lightsage.core.errors import LightsageError, StoreError
from lightsage.core.ids import now
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.judging.judge import Hearing
from lightsage.judging.model import JudgeModel, choose_panel
from lightsage.models.event import Event
from lightsage.models.result import Failure, Phase, Result
from lightsage.models.suites import Case, CaseResult, Identity, StepResult
from lightsage.models.verdict import CriterionVerdict, GraderResult, Judgement
from lightsage.suites import rubric, transcript
from lightsage.suites.redaction import redacted
from lightsage.suites.rules import criteria_of, handler_of

_PHASES: dict[str, Phase] = {"setup": "setup", "grading": "judge", "cleanup": "cleanup"}
_NO_CAUSE = Failure(phase="agent", code="application_error", message="The case ended in an error.")


def studio_judge(settings: Settings) -> tuple[JudgeModel, Identity]:
    (model,) = choose_panel([], settings)
    name, version = model.label.replace(":", "/", 1), f"lightsage-{rubric.VERSION}"
    return model, {"id": name, "version": version, "location": "studio"}


@dataclass
class Graded:
    """All of it is redacted. Citations hold places in `trace`, from 1, until it is stored."""

    case: CaseResult
    trace: list[Event]
    heard: dict[int, GraderResult] = field(default_factory=dict)
    """By step."""
    judgements: list[Judgement] = field(default_factory=list)


def unjudged(case: CaseResult, planned: Case, masker: Masker) -> tuple[Graded, CaseResult]:
    """Also, the case as the judge may see it."""
    steps = [step.copy() for step in case["steps"]]
    for step, wanted in zip(steps, planned["steps"], strict=False):
        if "reference" in wanted["expect"] and not handler_of(wanted["expect"]["reference"]):
            step["reference"] = wanted["expect"]["reference"]
    case = {**case, "steps": steps}
    shown = redacted(case, masker)
    trace = [e for s in shown["steps"] for e in (*transcript.turn(s), *transcript.reference(s))]
    return Graded(shown, trace), redacted(case, masker, for_judge=True)


def judge(graded: Graded, seen: CaseResult, hearing: Callable[[], Hearing], masker: Masker) -> None:
    case = graded.case
    if case["status"] not in ("ungraded", "failed"):
        return
    for step in (step for step in case["steps"] if step["status"] == "ungraded"):
        try:
            _judge_step(graded, seen, step, hearing())
        except StoreError:
            raise
        except LightsageError as error:
            step["status"] = "error"
            message = masker.text(str(error))
            case["errors"].append({"phase": "grading", "code": error.code, "message": message})
            break
    statuses = {step["status"] for step in case["steps"]} | {case["status"]}
    # A failure is certain whatever the judge would have said of the rest.
    case["status"] = "failed" if "failed" in statuses else "error" if case["errors"] else "passed"


def _lines(case: CaseResult, index: int) -> list[rubric.Line]:
    def turn(step: StepResult) -> list[Event]:
        evidence = step.get("evidence")
        return list(transcript.turn(step, evidence["observation"] if evidence else None))

    step = case["steps"][index]
    forgets = (evidence := step.get("evidence")) and not evidence["history"]
    return [
        *(("earlier", e) for s in case["steps"][: 0 if forgets else index] for e in turn(s)),
        *(("this turn", event) for event in turn(step)),
        *(("suite", event) for event in transcript.reference(step)),
    ]


def _judge_step(graded: Graded, seen: CaseResult, step: StepResult, hearing: Hearing) -> None:
    criteria, shown = criteria_of(step["expectation"]), _lines(graded.case, step["index"])
    texts = [each["text"] for each in criteria_of(seen["steps"][step["index"]]["expectation"])]
    brief = rubric.StepBrief(_lines(seen, step["index"]), texts)
    # What is stored of the hearing has all redacted, as the trace has.
    kept = rubric.StepBrief(shown, [each["text"] for each in criteria])
    places = {event.message: place for place, event in reversed(list(enumerate(graded.trace, 1)))}
    for item, (_, event) in zip(kept.items, shown, strict=True):
        item.event_id = places.get(event.message)
    brief.items = kept.items
    graded.judgements.append(hearing.record)
    try:
        heard = hearing.decide(brief)
    finally:
        hearing.record.input = kept.render(len(hearing.record.input or ""))
        hearing.record.replies = redacted(hearing.record.replies)
    heard = graded.heard[step["index"]] = GraderResult(**redacted(heard.model_dump()))
    for verdict in heard.criteria_verdicts:
        # The suite asks for it at this very step, so it always applies.
        verdict.verdict = "NOT_VERIFIED" if verdict.verdict == "NOT_APPLICABLE" else verdict.verdict
    step["criteria"] = [
        {
            "id": criterion["id"],
            "text": criterion["text"],
            "passed": verdict.verdict == "PASS",
            "reason": verdict.reasoning or verdict.verdict,
            "evidence": verdict.evidence.splitlines(),
        }
        for criterion, verdict in zip(criteria, heard.criteria_verdicts, strict=True)
    ]
    step["status"] = "passed" if all(each["passed"] for each in step["criteria"]) else "failed"


def fill(result: Result, graded: Graded, judge: Identity) -> None:
    """The attempt says what the case says, so that rates, pages and exports agree with it."""
    case, steps = graded.case, graded.case["steps"]
    result.completed_at, result.latency_ms = now(), round(case["durationMs"])
    result.started_at = result.started_at or now() - timedelta(milliseconds=case["durationMs"])
    result.output = steps[-1]["observation"]["text"] if steps else None
    result.tool_calls = sum(event.type == "tool_call" for event in graded.trace) or None
    if case["status"] not in ("passed", "failed"):
        result.end("cancelled" if case["status"] == "cancelled" else "failed", _failure(case))
        return
    result.status, result.passed = "completed", case["status"] == "passed"
    result.score = float(result.passed)
    reasons = [reason for step in steps if step["status"] == "failed" for reason in _reasons(step)]
    result.failure_reasons = [] if result.passed else reasons or ["The application failed it."]
    if verdicts := [verdict for step in steps for verdict in _verdicts(step, graded)]:
        lead = min(graded.heard.values(), key=lambda heard: heard.passed is True, default=None)
        result.grader_results = [
            GraderResult(
                label=lead.label if lead else judge["id"],
                rubric_version=lead.rubric_version if lead else judge["version"],
                passed=all(verdict.verdict == "PASS" for verdict in verdicts),
                not_applicable=False,
                criteria_verdicts=verdicts,
                outcome=lead.outcome if lead else "",
                bottleneck=lead.bottleneck if lead else "",
                blocker=lead.blocker if lead else None,
            )
        ]


def _failure(case: CaseResult) -> Failure:
    if case["errors"]:
        phase, code, message = (case["errors"][0][name] for name in ("phase", "code", "message"))
        words = f"In {one_line(phase)}: {one_line(message, 1000)}"
        return Failure(phase=_PHASES.get(phase, "agent"), code=one_line(code), message=words)
    if case["status"] == "cancelled":
        return Failure(phase="agent", code="cancelled", message="The application cancelled it.")
    return _NO_CAUSE


def _reasons(step: StepResult) -> list[str]:
    missed = [
        f'Step {step["index"]} fails "{one_line(each["text"])}": {one_line(each["reason"], 300)}'
        for each in step["criteria"]
        if not each["passed"]
    ]
    return missed or [f"Step {step['index']}: {one_line(step.get('reason') or 'failed', 300)}"]


def _verdicts(step: StepResult, graded: Graded) -> list[CriterionVerdict]:
    if heard := graded.heard.get(step["index"]):
        return heard.criteria_verdicts
    return [
        CriterionVerdict(
            criterion=each["text"],
            verdict="PASS" if each["passed"] else "FAIL",
            reasoning=each["reason"],
            evidence="\n".join(each["evidence"]),
            citations=[],
        )
        for each in step["criteria"]
    ]

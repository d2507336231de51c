"""Reads an application's stream, and believes a result only if it follows from what was asked."""

from collections.abc import Callable, Iterator
from typing import cast

from lightsage.core.text import one_line
from lightsage.models.suite_runs import FALSE_RESULT
from lightsage.models.suites import (
    CaseResult,
    Json,
    Place,
    RunResult,
    Step,
    StepResult,
)
from lightsage.suites.endpoint import EndpointError
from lightsage.suites.order import Order, key_of
from lightsage.suites.revision import canonical, revision
from lightsage.suites.rules import MalformedError, checked, counts_of, criteria_of, parse, status_of

_SOUND = ("passed", "ungraded")


class Stream:
    def __init__(self, order: Order, progress: Callable[[Json], None]) -> None:
        self._order = order
        self._progress = progress
        self._result: RunResult | None = None

    def take(self, data: bytes) -> None:
        if self._result:
            raise _false("more came after it")
        try:
            line = checked(Json, parse(data))
            if line.get("type") == "progress":
                self._take_event(checked(Json, line.get("event")))
            elif line.get("type") == "result":
                self._take_result(line.get("result"))
            elif line.get("type") == "error":
                message = "The application ended the run with an error."
                raise EndpointError("application_error", message, said=line.get("message"))
            else:
                raise MalformedError("its type is unknown")
        except (MalformedError, RecursionError) as error:
            message = f"A line of the application's stream is not valid: {error}."
            raise EndpointError("stream_invalid", message) from None

    @property
    def result(self) -> RunResult:
        if not self._result:
            raise EndpointError("no_result", "The application's stream ended with no result.")
        return self._result

    def _take_event(self, event: Json) -> None:
        if event.get("type") == "case-completed":
            _refuse(_faults_of_case(checked(CaseResult, event.get("result")), self._order))
        placed = event.get("type") in ("case-started", "step-completed")
        if placed and key_of(checked(Place, event)) not in self._order.keys:
            raise _false("it has a case or repetition (from 1) that was not asked for")
        self._progress(event)

    def _take_result(self, data: object) -> None:
        try:
            result = checked(RunResult, data)
        except MalformedError as error:
            raise _false(str(error)) from None
        _refuse(_faults_of_result(result, self._order))
        self._result = result


def _false(cause: str) -> EndpointError:
    return EndpointError(FALSE_RESULT, f"The application's result cannot be believed: {cause}.")


def _refuse(faults: Iterator[str]) -> None:
    if fault := next(faults, None):
        raise _false(fault)


def _faults_of_result(result: RunResult, order: Order) -> Iterator[str]:
    asked, cases = order.request, result["cases"]
    if result["suiteId"] != asked["suiteId"]:
        yield "it is of another suite"
    if {result["suiteRevision"], revision(result["suite"])} != {asked["suiteRevision"]}:
        yield "it is of another revision of the suite"
    if sorted(map(key_of, cases)) != sorted(order.keys):
        count = f"{len(order.cases)} x {asked['repetitions']}, with repetitions from 1"
        yield f"its cases and repetitions are not those that were asked for ({count})"
    pinned, judge = asked["judge"], cast(Json, result.get("judge") or {})
    place = pinned.get("location", "app")
    named = judge.get("id"), judge.get("version"), judge.get("location", place)
    if named != (pinned["id"], pinned["version"], place):
        yield "it names another judge than the one that was chosen"
    for case in cases:
        yield from _faults_of_case(case, order)
    if _some(result["counts"]) != _some(counts_of(cases)):
        yield f"its counts do not follow from its cases ({counts_of(cases)})"
    if result["status"] != status_of(cases, result["errors"]):
        yield "its status does not follow from its cases"


def _some(counts: dict[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count}


def _faults_of_case(case: CaseResult, order: Order) -> Iterator[str]:
    if key_of(case) not in order.keys:
        yield "it has a case or repetition (from 1) that was not asked for"
    script, steps, status = order.cases[case["caseId"]]["steps"], case["steps"], case["status"]
    name, by_app = f"the case {one_line(case['caseId'])}", order.request["grading"] == "app"
    if len(steps) > len(script):
        yield f"{name} has too many steps"
    if status in _SOUND and len(steps) < len(script):
        yield f"{name} is {status} with too few steps"
    for index, (step, planned) in enumerate(zip(steps, script, strict=False)):
        faults = _faults_of_step(step, index, planned, by_app=by_app)
        yield from (f"step {index} of {name} {fault}" for fault in faults)
    if status == "ungraded" and by_app:
        yield f"{name} is ungraded, though the application was to grade it"
    if status in _SOUND and any(step["status"] not in ("passed", status) for step in steps):
        yield f"{name} is {status}, and one of its steps is not"
    if status in _SOUND and case["errors"]:
        yield f"{name} is {status} in spite of an error"


def _faults_of_step(step: StepResult, index: int, planned: Step, *, by_app: bool) -> Iterator[str]:
    expect = planned["expect"]
    wanted, status = sorted(criterion["id"] for criterion in criteria_of(expect)), step["status"]
    if step["index"] != index:
        yield "has the wrong index"
    if canonical(step["expectation"]) != canonical(expect):
        yield "expects something else than the suite does"
    if step["input"].get("message", "").strip() != planned.get("message", "").strip():
        yield "was sent another message than the suite's"
    if status in _SOUND and step["observation"]["type"] != expect["type"]:
        yield f"is {status}, though it got no {expect['type']}"
    if status == "ungraded" and (by_app or not wanted):
        yield "is ungraded, with nothing left for the Studio judge"
    if step["criteria"] and not by_app:
        yield "has a verdict that was the Studio judge's to give"
    passes = sorted(verdict["id"] for verdict in step["criteria"] if verdict["passed"])
    if status == "passed" and (passes != wanted or len(passes) != len(step["criteria"])):
        yield "is passed without a pass on each criterion"

"""The protocol's rules, which both of its sides keep."""

import json
import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.text import one_line
from lightsage.models.suites import (
    MAX_ATTEMPTS,
    Case,
    CaseResult,
    Criterion,
    Expectation,
    Issue,
    Outcome,
    Suite,
)

_WORST_FIRST: tuple[Outcome, ...] = ("error", "cancelled", "failed", "ungraded", "passed")


class MalformedError(ValueError):
    """Its message holds no value, so it is safe to show."""


def parse(data: bytes) -> Any:
    def number(text: str) -> float | None:
        return value if math.isfinite(value := float(text)) else None

    try:
        return json.loads(data, parse_float=number, parse_constant=number)
    except ValueError, RecursionError:
        raise MalformedError("it is not JSON") from None


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def checked[T](shape: type[T], data: object, *, exact: bool = False) -> T:
    """`data` itself, if it has this shape. An `exact` one has no unknown key."""
    try:
        adapter = _adapter(cast(Any, shape))
        adapter.validate_python(data, strict=True, extra="forbid" if exact else "ignore")
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"][: 1 if fault["loc"][:1] == ("counts",) else None]))
        raise MalformedError(f"{one_line(place) or 'its top level'}: {fault['msg']}") from None
    return cast(T, data)


def check_suites(suites: Sequence[Suite]) -> None:
    _unique((suite["id"] for suite in suites), "suites")
    for number, suite in enumerate(suites):
        _unique((case["id"] for case in suite["cases"]), f"suites.{number}.cases")
        for index, case in enumerate(suite["cases"]):
            _check_steps(case, f"suites.{number}.cases.{index}.steps")


def _check_steps(case: Case, place: str) -> None:
    wanted = "message"
    for index, step in enumerate(case["steps"]):
        if step.keys() & {"message", "resume"} != {wanted}:
            raise MalformedError(f"{place}.{index}: this step must be a {wanted}")
        _unique((each["id"] for each in criteria_of(step["expect"])), f"{place}.{index}.criteria")
        wanted = "resume" if step["expect"]["type"] == "interrupt" else "message"


def _unique(ids: Iterable[str], place: str) -> None:
    if len(listed := list(ids)) != len(set(listed)):
        raise MalformedError(f"{place}: two have the same id")


def criteria_of(expect: Expectation) -> list[Criterion]:
    return [
        {"id": str(index), "text": each} if isinstance(each, str) else each
        for index, each in enumerate(expect.get("criteria", []))
    ]


def handler_of(value: object) -> str | None:
    """The name of the application's function, if this stands for what that returns."""
    if isinstance(value, dict) and value.keys() <= {"using", "params"}:
        return name if isinstance(name := value.get("using"), str) else None
    return None


def choose_cases(suite: Suite, ids: list[str] | None, repetitions: int) -> list[Case]:
    known = {case["id"]: case for case in suite["cases"]}
    for index, case_id in enumerate(ids or ()):
        if case_id not in known:
            message = f"The suite has no case {one_line(case_id)!r}."
            raise LightsageError("invalid_input", message, suggest(case_id, known))
        if case_id in (ids or [])[:index]:
            message = f"The case {one_line(case_id)!r} is named twice."
            raise LightsageError("invalid_input", message, "Use --repetitions.")
    cases = [known[case_id] for case_id in ids or known]
    if (count := len(cases) * repetitions) > MAX_ATTEMPTS:
        message = f"That makes {count} attempts, and a suite run has at most {MAX_ATTEMPTS}."
        raise LightsageError("invalid_input", message, "Lower --repetitions, or pass --case.")
    return cases


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return min(outcomes, key=_WORST_FIRST.index, default="passed")


def status_of(cases: Sequence[CaseResult], errors: Sequence[Issue]) -> Outcome:
    return "error" if errors else worst(case["status"] for case in cases)


def counts_of(cases: Sequence[CaseResult]) -> dict[str, int]:
    statuses = [case["status"] for case in cases]
    names = ("passed", "failed", "error", "cancelled", *["ungraded"] * ("ungraded" in statuses))
    return {name: statuses.count(cast(Outcome, name)) for name in names}

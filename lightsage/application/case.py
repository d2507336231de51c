"""One repetition of one case: setup, its steps in order, and teardown."""

import asyncio
import contextvars
import inspect
import logging
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from lightsage.application.observing import as_json, evidence, miss, observe
from lightsage.application.types import Hooks, Question, Session, Turn, Verdict
from lightsage.models.suites import (
    Case,
    CaseResult,
    Criterion,
    CriterionResult,
    Grading,
    Input,
    Issue,
    Json,
    Outcome,
    Place,
    Step,
    StepResult,
    Suite,
)
from lightsage.suites.rules import checked, criteria_of, handler_of, worst

_log = logging.getLogger("lightsage.application")
# Teardowns that wait for a setup which outlasted its case.
_late: set[asyncio.Task[None]] = set()


@dataclass
class Running:
    """What a run's cases share."""

    hooks: Hooks
    suite: Suite
    grading: Grading
    emit: Callable[[Json], None]
    stop: asyncio.Event


class _HaltedError(Exception):
    """The case is over, and why has been noted."""


async def _call(function: Callable[..., Any], *arguments: object) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    done: Future[Any] = Future()

    def work() -> None:
        try:
            done.set_result(function(*arguments))
        except BaseException as error:
            unraisable = isinstance(error, StopIteration) or not isinstance(error, Exception)
            done.set_exception(RuntimeError(repr(error)) if unraisable else error)

    # A thread each: a pool would hold the concurrency down, and hold up the process's end.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    waiting = asyncio.wrap_future(done)
    try:
        value = await asyncio.shield(waiting)
    except asyncio.CancelledError:  # A thread cannot be stopped, and teardown must come after it.
        value = await asyncio.shield(waiting)
    return await value if inspect.isawaitable(value) else value


class CaseRun:
    def __init__(self, running: Running, case: Case, repetition: int) -> None:
        self._running, self._hooks, self._case = running, running.hooks, case
        self._place: Place = {"caseId": case["id"], "repetition": repetition}
        params, workflow = deepcopy(case.get("params")), case.get("workflowId")
        self._session = Session(str(uuid.uuid4()), case["id"], repetition, params, workflow)
        self._steps: list[StepResult] = []
        self._errors: list[Issue] = []
        self._phase = "setup"
        self._is_set_up = self._halted = False

    async def run(self) -> CaseResult:
        began, running = time.monotonic(), self._running
        if not (cancelled := running.stop.is_set()):
            running.emit({"type": "case-started", **self._place, "sessionId": self._session.id})
            cancelled = await self._within_its_time()
            await self._clean_up()
        outcomes: list[Outcome] = [step["status"] for step in self._steps]
        result: CaseResult = {
            **self._place,
            "sessionId": self._session.id,
            "status": "error" if self._errors else "cancelled" if cancelled else worst(outcomes),
            "durationMs": round(1000 * (time.monotonic() - began)),
            "steps": self._steps[:],
            "errors": self._errors[:],
        }
        running.emit({"type": "case-completed", "result": result})
        return result

    async def _within_its_time(self) -> bool:
        """True if it was cancelled."""
        script, stop = map(asyncio.ensure_future, (self._script(), self._running.stop.wait()))
        seconds = self._hooks.case_timeout
        await asyncio.wait([script, stop], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        stop.cancel()
        if script.done():
            return False
        if not (cancelled := self._running.stop.is_set()):
            self._note("EVAL_TIMEOUT", f"The case took over {seconds:g} seconds.")
        self._halted = True
        script.cancel()
        await asyncio.wait([script], timeout=self._hooks.cleanup_timeout)
        if not script.done() and not self._is_set_up:
            _late.add(task := asyncio.create_task(self._clean_up_after(script)))
            task.add_done_callback(_late.discard)
        return cancelled

    async def _clean_up_after(self, script: Awaitable[object]) -> None:
        await script
        await self._clean_up()

    async def _clean_up(self) -> None:
        if not (self._is_set_up and (teardown := self._hooks.teardown)):
            return
        self._phase, seconds = "cleanup", self._hooks.cleanup_timeout
        task = asyncio.ensure_future(_call(teardown, self._session))
        if not (await asyncio.wait([task], timeout=seconds))[0]:
            self._note("EVAL_TIMEOUT", f"Teardown took over {seconds:g} seconds.")
            task.cancel()
        elif error := asyncio.CancelledError() if task.cancelled() else task.exception():
            self._fail(error)

    def _note(self, code: str, message: str) -> None:
        self._errors.append({"phase": self._phase, "code": code, "message": message})

    def _fail(self, error: BaseException) -> None:
        """An exception's text may hold anything, so it stays in the application's own log."""
        _log.error("The case %s broke in %s.", self._case["id"], self._phase, exc_info=error)
        code = "EVAL_GRADING_FAILED" if self._phase == "grading" else "EVAL_HOOK_FAILED"
        self._note(code, f"It raised {type(error).__name__}. The application's log has more.")

    @contextmanager
    def _in(self, phase: str) -> Iterator[None]:
        if not self._halted:
            self._phase = phase
            yield
        if self._halted:
            raise _HaltedError

    async def _script(self) -> None:
        try:
            if self._hooks.setup:
                self._session.context = await _call(self._hooks.setup, self._session)
            self._is_set_up = True
            for index, step in enumerate(self._case["steps"]):
                self._steps.append(done := await self._step(index, step))
                self._running.emit({"type": "step-completed", **self._place, "step": done})
                if done["status"] == "failed":
                    return
        except (Exception, asyncio.CancelledError, SystemExit) as error:
            if not self._halted:
                self._fail(error)

    async def _resolved(self, value: Any, handlers: Any, phase: str) -> Any:
        with self._in(phase):
            if name := handler_of(value):
                value = await _call(handlers[name], self._session, deepcopy(value.get("params")))
            return as_json(value)

    async def _step(self, index: int, step: Step) -> StepResult:
        expect, rules, hooks = step["expect"], self._running.suite.get("evidence"), self._hooks
        given: Any = {"message": step.get("message")}
        if "resume" in step:
            resume = await self._resolved(step["resume"], hooks.responders, "responder")
            given = checked(Input, {"resume": resume})
        with self._in("execute"):
            seen = observe(await _call(hooks.agent, Turn(self._session, **deepcopy(given))))
        done: StepResult = {
            "index": index,
            "input": given,
            "expectation": expect,
            "observation": seen,
            "status": "passed",
            "criteria": [],
        }
        if rules:
            done["evidence"] = evidence(rules, seen)
        if reason := miss(expect, seen):
            done["status"], done["reason"] = "failed", reason
            return done
        if "reference" in expect:
            found = await self._resolved(expect["reference"], hooks.references, "reference")
            done["reference"] = found
        if criteria_of(expect) and self._running.grading == "studio":
            done["status"] = "ungraded"
        else:
            done["criteria"] = [await self._grade(each, done) for each in criteria_of(expect)]
            done["status"] = "passed" if all(c["passed"] for c in done["criteria"]) else "failed"
        self._session.history.append(deepcopy({"input": given, "observation": seen}))
        return done

    async def _grade(self, criterion: Criterion, step: StepResult) -> CriterionResult:
        assert self._hooks.judge
        kept = step.get("evidence")
        seen = kept["observation"] if kept else step["observation"]
        earlier = self._session.history if not kept or kept["history"] else []
        facts = as_json([step["input"], seen, step.get("reference"), earlier])
        with self._in("grading"):
            question = Question(criterion["id"], criterion["text"], *facts)
            said = await _call(self._hooks.judge.grade, question)
            said = said if isinstance(said, Verdict) else Verdict(said)
            if not isinstance(said.passed, bool):  # Or "no" would pass.
                raise TypeError("A judge returns a bool, or a Verdict that holds one.")
            cited = [said.evidence] if isinstance(said.evidence, str) else said.evidence
            return {
                **criterion,
                "passed": said.passed,
                "reason": str(said.reason or ("It is met." if said.passed else "It is not met.")),
                "evidence": [str(each) for each in cited if each],
            }

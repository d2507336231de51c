"""One attempt's first blocking step, and whose it is to fix."""

import re
from collections.abc import Callable

from lightsage.core.commands import unwrapped
from lightsage.core.text import excerpt, gist, one_line
from lightsage.judging.evidence import Events
from lightsage.judging.grade import settled, spokesman
from lightsage.models.analysis import Clue, Diagnosis
from lightsage.models.result import Failure, Result
from lightsage.models.verdict import GraderResult, Layer
from lightsage.reports.diagnosis import signals
from lightsage.reports.diagnosis.steps import SEARCHED, Step, troubled_steps

_LAYERS: dict[str, Layer] = {
    "install": "configuration",
    "setup": "configuration",
    "mcp": "cli_or_mcp",
}
_NOT_FOUND = 127
_SKILL = re.compile(r"SKILL\.md|/skills/|^(?:activate_)?skill:", re.IGNORECASE)
_MISLEADING = (signals.FLAG, signals.COMMAND, signals.METHOD, signals.PACKAGE, signals.NOT_FOUND)


def diagnose(result: Result, events: Callable[[], Events]) -> Diagnosis | None:
    """None for an attempt that passed, or that was never finished."""
    if result.is_of_suite:
        return _of_suite(result, events)
    if result.status == "failed" and result.error:
        return _broken(result, result.error)
    if result.passed is not False:
        return None
    steps = troubled_steps(events())
    judge = spokesman(result.grader_results)
    blamed = judge.blocker.event_id if judge and judge.blocker else None
    stuck = [step for step in steps if not step.recovered]
    # A judge that points at a failed step knows best which one mattered.
    named = [step for step in steps if blamed and step.event_id == blamed]
    known = [s for s in stuck if s.signal and s.signal.kind is not signals.PROGRAM]
    step = next(iter(named + known), None)
    if step and step.signal:
        return _by_signal(result, step, events)
    if judge and (found := _by_judge(result, judge, step, events)):
        return found
    if step := next((step for step in stuck if step.signal), None):
        return _by_signal(result, step, events)
    return _by_ending(result, stuck, events)


def _of_suite(result: Result, events: Callable[[], Events]) -> Diagnosis | None:
    """The signals are those of coding agents, and say nothing of an application's answer."""
    if result.status == "failed" and (error := result.error):
        in_app = error.phase != "judge" and error.code.startswith("EVAL_")
        step = Step(None, f"The case {result.prompt_id}")
        fix = "See the application's log" if in_app else "Clear the cause"
        words = error.message, f"{fix}, and start the suite again."
        layer = _LAYERS.get(error.phase, "product" if in_app else "infrastructure")
        return _made(result, step, layer, error.code, error.message, words)
    if result.passed is not False:
        return None
    judge = spokesman(result.grader_results)
    if judge and not judge.passed and (found := _by_judge(result, judge, None, events)):
        return found
    step = Step(None, f"The case {result.prompt_id}", line=one_line(result.output or "", 300))
    words = result.failure_reasons[0], "Read the case's steps, and mend the agent or the suite."
    return _made(result, step, "product", "unmet", _unmet(result), words)


def _clue(result: Result, step: Step) -> Clue:
    return Clue(result_id=result.id, event_id=step.event_id, step=step.call, text=step.line)


def _made(
    result: Result, step: Step, layer: Layer, signal: str, subject: str, words: tuple[str, str]
) -> Diagnosis:
    title, fix = words
    return Diagnosis(
        layer=layer,
        signal=signal,
        subject=one_line(subject, 200),
        title=one_line(title, 300),
        fix=one_line(fix, 500),
        evidence=[_clue(result, step)],
    )


def _broken(result: Result, error: Failure) -> Diagnosis:
    layer = _LAYERS.get(error.phase, "infrastructure")
    failed = [command.command for command in result.setup_output if command.status != "succeeded"]
    fix = "Clear the cause, then run `lightsage eval-runs resume --retry-errors`."
    if layer != "infrastructure":
        fix = "Mend it, and try it with `lightsage evals run --setup-only`."
    step = Step(None, one_line(failed[0], 300) if failed else error.phase, line=error.message)
    return _made(result, step, layer, error.code, step.call, (error.message, fix))


def _by_signal(result: Result, step: Step, events: Callable[[], Events]) -> Diagnosis:
    assert step.signal
    kind, name = step.signal.kind, step.signal.name
    name = name or (step.url if kind is signals.NOT_FOUND else None)
    subject = name or step.target
    words = kind.title.format(subject), kind.fix.format(subject)
    found = _made(result, step, kind.layer, kind.name, subject, words)
    if kind is signals.NOT_FOUND and not name:
        found.layer, found.title = "product", f"{subject} gives a 404"
        found.fix = "Make the error say what was not found, and how to list what there is."
    elif name and kind in _MISLEADING:
        _blame_its_source(found, result, step, events())
    return found


def _blame_its_source(found: Diagnosis, result: Result, step: Step, events: Events) -> None:
    """If the agent read the wrong name somewhere, that place is what needs mending."""
    # A bare word is in any text by chance, unless it is written as code.
    lead = "" if re.search(r"[-/_.A-Z]", found.subject) else r"(?:[.`'\"]|--|install )"
    if step.signal and step.signal.kind is signals.COMMAND and step.actions:
        lead = re.escape(step.target.split()[0]) + " "
    name = re.compile(rf"{lead or r'(?<![A-Za-z0-9_-])'}{re.escape(found.subject)}(?![\w/-])")
    calls: dict[str | None, tuple[int, str]] = {}
    for event_id, event in events:
        if step.event_id is not None and event_id >= step.event_id:
            break
        if event.type == "tool_call":
            calls[event.tool_call_id] = event_id, event.message[:SEARCHED]
            continue
        call_id, call = calls.get(event.tool_call_id, (0, found.subject))
        own = event.type != "tool_result" or event.data.get("is_error") or found.subject in call
        if not own and (match := name.search(event.message)):
            start = max(event.message.rfind("\n", 0, match.start()) + 1, match.start() - 150)
            line = one_line(event.message[start : start + 1000].partition("\n")[0], 300)
            where: Layer = "skill" if _SKILL.search(call) else "docs"
            source = Step(call_id, _shown(call), line=line)
            found.layer, found.fix = where, f"Correct {found.subject} in the {where}: {line}"
            found.evidence.append(_clue(result, source))
            return
    if found.signal != signals.PACKAGE.name and name.search(result.prompt):
        found.layer, found.fix = "eval_design", f"The prompt names {found.subject}. Correct it."


def _shown(call: str) -> str:
    tool, _, given = call.partition(": ")
    return one_line(call if given.startswith("{") else unwrapped(given or tool), 300)


def _by_judge(
    result: Result, judge: GraderResult, step: Step | None, events: Callable[[], Events]
) -> Diagnosis | None:
    if not (blocker := judge.blocker) or blocker.event_id is None:
        return None
    if not step:
        event = next((event for number, event in events() if number == blocker.event_id), None)
        if not event:
            return None
        is_call = event.type == "tool_call"
        step = Step(blocker.event_id, _shown(event.message) if is_call else event.type)
        step.line = "" if is_call else one_line(event.message, 300)
    # A model words the same cause anew each time, so its words cannot group attempts.
    subject = f"{blocker.layer}: {step.target if step.actions else _unmet(result)}"
    return _made(result, step, blocker.layer, "judge", subject, (judge.bottleneck, blocker.fix))


def _unmet(result: Result) -> str:
    checks = [check.command for check in result.check_output if check.status != "succeeded"]
    verdicts = settled(result.grader_results)
    criteria = [v.criterion for v in verdicts if v.verdict in ("FAIL", "NOT_VERIFIED")]
    return one_line(next(iter(checks + criteria + result.failure_reasons), ""), 150)


def _by_ending(result: Result, stuck: list[Step], events: Callable[[], Events]) -> Diagnosis:
    failed = [check for check in result.check_output if check.status != "succeeded"]
    for check in failed:
        step = Step(None, one_line(check.command, 300), line=gist(check.output))
        step.signal = signals.find_signal(excerpt(check.output, SEARCHED))
        # A name that is missing from a check's point of view is mostly work that was left undone.
        if step.signal and not step.signal.name and not stuck:
            step.line, step.actions = step.signal.line, ["the check"]
            return _by_signal(result, step, events)
        on_path = step.signal and step.signal.kind is signals.PROGRAM and "/" not in check.command
        if check.exit_code == _NOT_FOUND and on_path and not stuck:
            words = f"The check `{step.call}` cannot be run", "Install what it calls, or mend it."
            return _made(result, step, "eval_design", "broken_check", step.call, words)
    if stuck and not result.timed_out:
        step = stuck[0]
        words = f"`{step.target}` fails: {step.line}", "Make that error say what to do next."
        return _made(result, step, "product", "command_failed", step.target, words)
    last = _last_step(events())
    if result.timed_out:
        words = "Agents run out of time", "See what the last step waits for, or raise --timeout."
        return _made(result, last, "insufficient_evidence", "timeout", "", words)
    unmet, verdicts = _unmet(result), {v.verdict for v in settled(result.grader_results)}
    if label := result.label:
        words = f"Labelled a fail: {label.reason}", "Add a check or a criterion that catches this."
        return _made(result, last, "eval_design", "labelled", label.reason, words)
    if not failed and result.disagreements and "FAIL" not in verdicts:
        words = f"The judges are split on: {unmet}", "Sharpen the criterion, or add a judge."
        return _made(result, last, "eval_design", "judges_split", unmet, words)
    if not failed and "FAIL" not in verdicts:
        fix = "Ask in the prompt for a step that shows it, or test it with a --check."
        words = f"The trace neither shows nor refutes: {unmet}", fix
        return _made(result, last, "eval_design", "not_verified", unmet, words)
    fix = "Read these traces: the agent may have done something else than the eval expects."
    words = f"No step failed, yet this is not met: {unmet}", fix
    return _made(result, last, "insufficient_evidence", "no_failed_step", unmet, words)


def _last_step(events: Events) -> Step:
    call = said = None
    for event_id, event in events:
        if event.type == "tool_call":
            call = Step(event_id, _shown(event.message[:SEARCHED]))
        elif event.type in ("message", "stderr") and event.message.strip():
            said = Step(event_id, "The agent's output", line=gist(event.message))
    return call or said or Step(None, "The agent left no trace")

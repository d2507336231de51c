"""Judges one attempt, from stored evidence alone."""

from functools import partial

from lightsage.core.errors import StoreError
from lightsage.core.ids import now
from lightsage.judging.evidence import Case
from lightsage.judging.grade import grade
from lightsage.judging.judge import Hearing
from lightsage.judging.model import JudgeModel
from lightsage.models.result import Result, Usage
from lightsage.runner.context import JudgeContext
from lightsage.runner.endings import end_with


def judge_attempt(context: JudgeContext, result_id: str) -> Result:
    """Each judge's verdict is saved as it comes, so a retry asks only those that are missing."""
    plan, store = context.plan, context.store
    result = store.attempts.get(result_id, context.run_id)
    heard = {judge.label for judge in result.grader_results}
    panel = plan.panel if plan.spec.judges_for(result.prompt_index) else []
    for judge in (judge for judge in panel if judge.label not in heard):
        if not context.cancel.is_set():
            _hear(context, judge, result)
        if result.error:
            break
    else:
        if context.cancel.is_set():  # The run may have ended by now. A resume finishes this.
            return result
        grade(result)
        result.completed_at = now()
    if result.earlier_verdicts:  # Or it would seem to have taken until today.
        result.completed_at = result.earlier_verdicts[0].completed_at
    store.evidence.add(context.journal, result_id, [], None if context.journal.closed else result)
    return result


def _hear(context: JudgeContext, judge: JudgeModel, result: Result) -> None:
    spec, evidence = context.plan.spec, context.store.evidence
    meter = context.models.meter(result.id, "judge")
    hearing = Hearing(judge, context.models.client, meter, context.masker, context.cancel)
    earlier = [result.judge_usage] if result.grader_results else []
    try:
        criteria = spec.judges_for(result.prompt_index)
        case = Case(result, partial(evidence.events, result.id), criteria, spec.persona)
        result.grader_results.append(hearing.decide(case))
    except StoreError:
        raise
    except Exception as error:
        end_with(result, error, context.cancel, context.masker)
    result.judge_usage = Usage.total([*earlier, *meter.parts])
    if context.journal.closed:
        context.journal.flush()
    else:
        evidence.add_judgement(context.journal, result, hearing.record)

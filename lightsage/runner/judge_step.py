"""Judges one attempt, from stored evidence alone."""

from functools import partial

from lightsage.core.errors import StoreError
from lightsage.core.ids import now
from lightsage.judging.evidence import Case
from lightsage.judging.grade import grade, grader_result
from lightsage.judging.judge import Hearing
from lightsage.models.result import Result
from lightsage.runner.context import RunContext
from lightsage.runner.endings import end_with


def judge_attempt(context: RunContext, result_id: str) -> Result:
    plan, store = context.plan, context.store
    assert plan.judge
    result = store.attempts.get(result_id, context.run_id)
    meter = context.models.meter(result_id, "judge")
    hearing = Hearing(plan.judge, context.models.client, meter, context.masker, context.cancel)
    try:
        events = partial(store.evidence.events, result_id)
        criteria = plan.spec.judges_for(result.prompt_index)
        verdicts = hearing.verdicts(Case(result, events, criteria, plan.spec.persona))
        result.grader_results = [grader_result(plan.judge.label, verdicts)]
        grade(result)
        result.completed_at = now()
    except StoreError:
        raise
    except Exception as error:
        end_with(result, error, context.cancel, context.masker)
    result.judge_usage = meter.usage
    store.evidence.add_judgement(context.journal, result, hearing.record)
    return result

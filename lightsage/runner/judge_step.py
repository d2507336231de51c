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
from lightsage.store.evidence import Batch


def judge_attempt(context: RunContext, result_id: str) -> Result:
    plan, store = context.plan, context.store
    assert plan.judge
    assert context.client
    result = store.attempts.get(result_id, context.run_id)
    hearing = Hearing(plan.judge, context.client, plan.masker, context.cancel)
    try:
        events = partial(store.evidence.events, result_id)
        verdicts = hearing.verdicts(Case(result, events, plan.spec.judges, plan.spec.persona))
        result.grader_results = [grader_result(plan.judge.label, verdicts)]
        grade(result)
        result.completed_at = now()
    except StoreError:
        raise
    except Exception as error:
        end_with(result, error, context.cancel, plan.masker)
    batch = Batch()
    batch.judgement = hearing.record
    store.evidence.add(context.run_id, result_id, batch, result)
    return result

"""Reading runs back."""

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.models.base import Page
from lightsage.models.event import TracePage
from lightsage.models.result import Result
from lightsage.models.run import Matrix, Run, RunOverview
from lightsage.models.verdict import Analysis, AttemptAnalysis, JudgeIdentity, Judgement
from lightsage.store import Store


class Reader:
    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings.home)
        self._store.runs.notice_dead_runners()

    def runs(self, offset: int, limit: int) -> Page[RunOverview]:
        return self._store.runs.page(offset, limit)

    def run(self, run_id: str | None, offset: int, limit: int) -> Run:
        return self._store.runs.get(self._resolve(run_id), offset, limit)

    def matrix(self, run_id: str) -> Matrix:
        return self._store.runs.matrix(run_id)

    def result(self, run_id: str | None, result_id: str) -> Result:
        return self._store.attempts.get(result_id, run_id and self._resolve(run_id))

    def analysis(
        self, run_id: str | None, result_id: str | None, offset: int, limit: int
    ) -> Page[AttemptAnalysis]:
        """For one attempt, this includes the judge's input and replies."""
        if result_id:
            results, has_more = [self.result(run_id, result_id)], False
        else:
            run = self.run(run_id, offset, limit)
            results, has_more = run.results, run.results_truncated
        ids = [result.id for result in results]
        judgements = self._store.evidence.judgements(ids, whole=bool(result_id))
        data = [_analysis(result, judgements.get(result.id)) for result in results]
        return Page[AttemptAnalysis](data=data, has_more=has_more)

    def trace(self, run_id: str | None, result_id: str | None, after: int, limit: int) -> TracePage:
        if result_id:
            self.result(run_id, result_id)
        else:
            run_id = self._resolve(run_id)
        return self._store.evidence.trace(run_id, result_id, after, limit)

    def _resolve(self, run_id: str | None) -> str:
        if not run_id:
            remedy = "Pass --run-id ID, --run-id latest, or --result-id ID."
            raise LightsageError("invalid_input", "No run is named.", remedy)
        return self._store.runs.resolve(run_id)


def _analysis(result: Result, judgement: Judgement | None) -> AttemptAnalysis:
    return AttemptAnalysis(
        result_id=result.id,
        agent=result.agent,
        prompt=result.prompt,
        prompt_index=result.prompt_index,
        repeat_index=result.repeat_index,
        status=result.status,
        failure_reasons=result.failure_reasons,
        analysis=Analysis(
            verdict=None if result.passed is None else "PASS" if result.passed else "FAIL",
            outcome=judgement.outcome if judgement else None,
            bottleneck=judgement.bottleneck if judgement else None,
        ),
        criteria_verdicts=[v for grader in result.grader_results for v in grader.criteria_verdicts],
        judge=JudgeIdentity(**judgement.model_dump(include=set(JudgeIdentity.model_fields)))
        if judgement
        else None,
    )

"""Reading runs back."""

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.models.base import Page
from lightsage.models.event import TracePage
from lightsage.models.result import Result
from lightsage.models.run import Matrix, Run, RunFilter, RunOverview
from lightsage.models.verdict import Analysis, AttemptAnalysis, JudgeIdentity, Judgement
from lightsage.store import Store

_MATRIX_ROWS = 100


class Reader:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings.home)
        self.store.lifecycle.active()  # A dead runner's run is ended here.

    def runs(self, wanted: RunFilter, offset: int, limit: int) -> Page[RunOverview]:
        return self.store.runs.page(wanted, offset, limit)

    def cancel(self, run_id: str | None) -> str:
        """Its runner sees the request, runs cleanup and ends the run."""
        run_id = self.resolve(run_id)
        self.store.lifecycle.request_cancel(run_id)
        return run_id

    def run(self, run_id: str | None, offset: int, limit: int) -> Run:
        return self.store.runs.get(self.resolve(run_id), offset, limit)

    def matrix(self, run_id: str) -> Matrix:
        return self.store.runs.matrix(run_id, _MATRIX_ROWS)

    def result(self, run_id: str | None, result_id: str) -> Result:
        return self.store.attempts.get(result_id, run_id and self.resolve(run_id))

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
        judgements = self.store.evidence.judgements(ids, whole=bool(result_id))
        data = [_analysis(result, judgements.get(result.id)) for result in results]
        return Page[AttemptAnalysis](data=data, has_more=has_more)

    def trace(self, run_id: str | None, result_id: str | None, after: int, limit: int) -> TracePage:
        if result_id:
            self.result(run_id, result_id)
        else:
            run_id = self.resolve(run_id)
        return self.store.feed.trace(run_id, result_id, after, limit)

    def resolve(self, run_id: str | None) -> str:
        if not run_id:
            remedy = "Pass --run-id ID, or --run-id latest."
            raise LightsageError("invalid_input", "No run is named.", remedy)
        return self.store.runs.resolve(run_id)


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

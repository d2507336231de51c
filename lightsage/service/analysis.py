"""Why a run's attempts passed or failed."""

from lightsage.judging.grade import settled, spokesman
from lightsage.models.analysis import AttemptAnalysis, Findings
from lightsage.models.base import Page
from lightsage.models.result import Result
from lightsage.models.verdict import JudgeIdentity
from lightsage.reports.diagnosis.findings import diagnosis_of, findings_of
from lightsage.service.reading import Reader, gist
from lightsage.store import Store
from lightsage.store.attempts import UNSUCCESSFUL


def run_findings(reader: Reader, run_id: str | None, result_id: str | None = None) -> Findings:
    store = reader.store
    if result_id:
        return findings_of(store, [reader.result(run_id, result_id)])
    run = reader.run(run_id, 0, 0)
    if not (found := store.sums.findings(run.id)):
        reader.keep(run, found := findings_of(store, store.attempts.all(run.id, UNSUCCESSFUL)))
    return found


def analysis(
    reader: Reader, run_id: str | None, result_id: str | None, offset: int, limit: int
) -> Page[AttemptAnalysis]:
    """For one attempt, this includes the judges' input and replies."""
    if result_id:
        results, has_more = [reader.result(run_id, result_id)], False
    else:
        run = reader.store.runs.get(reader.resolve(run_id), offset, limit)
        results, has_more = run.results, run.results_truncated
    data = [_analysis(reader.store, result, whole=bool(result_id)) for result in results]
    return Page[AttemptAnalysis](data=data, has_more=has_more)


def _analysis(store: Store, result: Result, *, whole: bool) -> AttemptAnalysis:
    judges = {
        judge.label: JudgeIdentity(model=judge.label, rubric_version=judge.rubric_version)
        for judge in result.grader_results
    }
    lead = spokesman(result.grader_results)
    named = lead.label if lead else None
    for index, heard in enumerate(store.evidence.judgements(result.id) if whole else ()):
        at_fault = index == 0 and result.error and not heard.answered
        named = heard.model if at_fault else named
        wanted = heard.answered and heard.model in judges and judges[heard.model].input is None
        if at_fault or wanted:
            judges[heard.model] = JudgeIdentity(**heard.model_dump(exclude={"answered"}))
    shared = ("prompt", "status", "failure_reasons", "disagreements", "labels")
    return AttemptAnalysis(
        **{name: getattr(result, name) for name in shared},
        **gist(result),
        diagnosis=diagnosis_of(store, result),
        criteria_verdicts=settled(result.grader_results) if result.status == "completed" else [],
        judge=judges[named] if named else None,
        panel=list(judges.values()) if len(judges) > 1 else [],
    )

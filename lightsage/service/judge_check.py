"""Scores judges on attempts whose right verdict is known."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from multiprocessing.pool import ThreadPool

from lightsage.core.errors import AttemptError, LightsageError
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import for_judging
from lightsage.inputs.reading import Source, read_layer
from lightsage.inputs.secrets import provider_secrets
from lightsage.judging import rubric
from lightsage.judging.evidence import Case
from lightsage.judging.grade import all_pass, settled
from lightsage.judging.judge import Hearing
from lightsage.judging.known import Known, shipped
from lightsage.judging.model import JudgeModel, choose_panel
from lightsage.models.judge_check import JudgeCheck, JudgeScore, Miss
from lightsage.models.request import EvalRequest
from lightsage.models.result import Usage
from lightsage.models.verdict import GraderResult
from lightsage.providers.http import new_client
from lightsage.providers.meter import Budget, Meter
from lightsage.reports.rates import rate
from lightsage.runner.preflight import check_prices
from lightsage.service.launch import hold_to_project_cap
from lightsage.service.reading import Reader
from lightsage.store import Store
from lightsage.store.attempts import LABELLED

Answer = GraderResult | AttemptError


def known_attempts(
    settings: Settings, run_id: str | None, half: str | None, *, labels: bool
) -> list[Known]:
    if half and (labels or run_id):
        raise LightsageError("usage", "--half is for the shipped traces.", "Leave it out.")
    return _own_labels(settings, run_id) if labels or run_id else shipped(half)


def _own_labels(settings: Settings, run_id: str | None) -> list[Known]:
    """Of one run, or of all."""
    reader, found = Reader(settings), []
    store = reader.store
    for labelled in [reader.resolve(run_id)] if run_id else store.sums.labelled_runs():
        spec = for_judging(store.runs.record(labelled)).request
        for result in store.attempts.all(labelled, LABELLED):
            broke = result.timed_out or any(c.status != "succeeded" for c in result.check_output)
            criteria = spec.judges_for(result.prompt_index)
            # Where a check failed too, "fail" does not say what the judge should have said.
            if criteria and result.label and (result.label.passed or not broke):
                events = partial(store.evidence.events, result.id)
                case = Case(result, events, criteria, spec.persona)
                found.append(Known(result.id, "labelled", bool(result.label.passed), case))
    if not found:
        message = "No labelled attempt has criteria that decide it."
        raise LightsageError("not_found", message, "Label some with `lightsage eval-runs label`.")
    return found


def check_judges(
    known: list[Known],
    given: tuple[list[Source], Faults],
    settings: Settings,
    tell: Callable[[str], None],
) -> JudgeCheck:
    (*_, source), faults = given
    request, panel = read_layer(source, faults).spec, []
    assert isinstance(request, EvalRequest)
    with faults.caught():
        panel = choose_panel(request.judge_model, settings)
    if settings.remote:
        hold_to_project_cap(request, settings, faults)
    check_prices(request, [], panel, faults)
    masker = Masker(provider_secrets(settings))
    faults.raise_any(masker)
    meter = _meter(request, settings)
    client, cancel = new_client(), threading.Event()

    def hear(judge: JudgeModel, trace: Known) -> Answer:
        try:
            return Hearing(judge, client, meter, masker, cancel).decide(trace.case)
        except AttemptError as error:
            return AttemptError(error.phase, error.code, masker.text(error.message))

    def hear_all(trace: Known) -> list[Answer]:
        return [hear(judge, trace) for judge in panel]

    answers = [hear_all(known[0])]
    for answer in answers[0]:  # A judge that cannot be reached is not asked 59 more times.
        if isinstance(answer, AttemptError) and answer.code == "judge_unavailable":
            raise LightsageError(answer.code, answer.message, "Check its name, key and server.")
    # Its threads are daemons, so Ctrl-C waits for no model.
    with closing(client), ThreadPool(min(request.concurrency, len(known))) as pool:
        for heard in pool.imap(hear_all, known[1:]):
            answers.append(heard)
            tell(f"[{len(answers)}/{len(known)}] {known[len(answers) - 1].id}")
    scores = [_score(j.label, known, [[own[n]] for own in answers]) for n, j in enumerate(panel)]
    return JudgeCheck(
        source="labels" if known[0].kind == "labelled" else "shipped",
        traces=len(known),
        rubric_version=rubric.VERSION,
        judges=scores + ([_score("panel", known, answers)] if panel[1:] else []),
        cost_usd=meter.usage.cost_usd,
    )


def _meter(request: EvalRequest, settings: Settings) -> Meter:
    budget = Budget(request.max_cost, 0, request.prices)

    def charge(_: str, _usage: Usage, counted: float) -> None:
        if settings.remote:
            projects = Store(settings).projects
            projects.charge(settings.project, counted)
            project = projects.get(settings.project)
            budget.learn(0, project.refusal)

    return Meter(budget, charge)


def _verdict(answers: list[Answer]) -> tuple[bool | None, str]:
    if errors := [answer for answer in answers if isinstance(answer, AttemptError)]:
        return None, errors[0].message
    verdicts = settled([answer for answer in answers if isinstance(answer, GraderResult)])
    # To call it all not applicable is to withhold a pass.
    return bool(all_pass(verdicts)), " ".join(f"{v.verdict}: {v.reasoning}" for v in verdicts)


def _score(model: str, known: list[Known], answers: list[list[Answer]]) -> JudgeScore:
    wrong: dict[str | bool, list[bool]] = defaultdict(list)
    misses = []
    for trace, (passed, reasoning) in zip(known, map(_verdict, answers), strict=True):
        for key in (trace.kind, trace.passed) if passed is not None else ():
            wrong[key].append(passed != trace.passed)
        if passed != trace.passed:
            facts = {"id": trace.id, "kind": trace.kind, "expected": trace.passed, "passed": passed}
            misses.append(Miss(**facts, reasoning=one_line(reasoning, 500)))
    rates = {key: rate(sum(marks), len(marks)) for key, marks in wrong.items()}
    return JudgeScore(
        model=model,
        false_passes=rates.get(False, rate(0, 0)),
        false_fails=rates.get(True, rate(0, 0)),
        errors=sum(miss.passed is None for miss in misses),
        wrong_by_kind={kind: share for kind, share in rates.items() if isinstance(kind, str)},
        misses=misses,
    )

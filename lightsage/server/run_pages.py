"""The pages of runs and their attempts."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from lightsage.core.ids import ANY_RUN
from lightsage.models.team import RUN_PAGE
from lightsage.models.verdict import NewLabel
from lightsage.reports.exports.material import Material
from lightsage.reports.html import shown
from lightsage.server.routes import download
from lightsage.server.sessions import HOME, Form, Reading, Running, Writing, render, see
from lightsage.service.api import ExportFormat, Offset

_RUNS, _ATTEMPTS = 50, 200
_SUFFIXES = {"markdown": "md", "junit": "xml", "atif": "jsonl", "files": "tar"}
_RUN = RUN_PAGE + "{run_id}"
router = APIRouter()


@router.get(HOME)
def runs(request: Request, api: Reading, offset: Offset = 0) -> Response:
    page = api.list_runs(offset=offset, limit=_RUNS)
    return render(request, "runs", page=page, offset=offset, size=_RUNS)


@router.get(_RUN)
def run(
    request: Request, api: Reading, run_id: str, prompt: Offset | None = None, agent: Offset = 0
) -> Response:
    found = api.run(run_id, limit=0)
    cell = None if prompt is None else (prompt, found.agent[agent % len(found.agent)])
    others = api.list_runs(eval_id=found.eval_id, limit=_RUNS).data
    others = others if others[1:] or found.is_suite else api.list_runs(limit=_RUNS).data
    return render(
        request,
        "run",
        run=found,
        findings=api.findings(found.id) if found.completed_at else None,
        attempts=api.reader.store.sums.outlines(found.id, cell, _ATTEMPTS),
        cell=cell,
        suite=api.reader.store.suite_runs.summary(found.id) if found.is_suite else None,
        cases=[each.prompt for each in found.statistics.cells] if found.statistics else [],
        others=[other for other in others if other.id != found.id and other.completed_at],
    )


@router.post(f"{_RUN}/cancel")
def cancel(api: Running, _form: Form, run_id: str) -> Response:
    return see(RUN_PAGE + api.cancel_run(run_id).id)


@router.get(f"{_RUN}/compare")
def compare(request: Request, api: Reading, run_id: str, baseline: str) -> Response:
    compared = api.compare(run_id, baseline)
    sides = [api.run(each, limit=0) for each in (compared.baseline_id, compared.run_id)]
    return render(request, "compare", compared=compared, sides=sides)


@router.get(f"{_RUN}/export")
def export(
    api: Reading, run_id: str, kind: Annotated[ExportFormat, Query(alias="format")]
) -> Response:
    run_id = api.reader.resolve(run_id)
    return download(api.export(run_id, kind), f"{run_id}.{_SUFFIXES.get(kind, kind)}")


@router.get("/evals/attempts/{result_id}")
def attempt(request: Request, api: Reading, result_id: str) -> Response:
    result, store = api.result(ANY_RUN, result_id), api.reader.store
    found = store.runs.get(store.attempts.run_of(result.id), 0, 0)
    return render(
        request,
        "one_attempt",
        run=found,
        shown=shown(Material(store, found, {}, result), result, 1),
    )


@router.post("/evals/attempts/{result_id}/labels")
def label(request: Request, api: Writing, form: Form, result_id: str) -> Response:
    passed = {"pass": True, "fail": False}.get(form.get("verdict", ""))
    by = request.state.key.name or request.state.key.id
    said = NewLabel(passed=passed, reason=form.get("reason", ""), by=by)
    return see(f"/evals/attempts/{api.label(ANY_RUN, result_id, said).id}")

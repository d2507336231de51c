"""The pages of saved evals: their history, and forms to write and launch them."""

import secrets
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response

from lightsage.core.errors import LightsageError
from lightsage.inputs.documents import parse_yaml
from lightsage.inputs.eval_file import eval_file_text
from lightsage.inputs.faults import Faults
from lightsage.inputs.origin import Origin
from lightsage.inputs.reading import Given, Source, mapping
from lightsage.models.run import Run
from lightsage.models.saved import Kind
from lightsage.models.team import RUN_PAGE
from lightsage.reports.rates import wilson
from lightsage.server.refusals import for_the_caller, status_of
from lightsage.server.sessions import Form, Reading, Running, Writing, render, see
from lightsage.service.api import Api, Offset

_EVALS, _HISTORY = 50, 40
_SAVED = "/evals/saved"
_EXAMPLE = """\
name: My first eval
prompts:
  - Write the word hello to hello.txt.
agent: claude-code:claude-opus-4-8
checks:
  - grep hello hello.txt
runs: 3
"""
router = APIRouter()


@router.get(_SAVED)
def evals(request: Request, api: Reading, offset: Offset = 0) -> Response:
    page = api.page(Kind.EVAL, offset=offset, limit=_EVALS)
    return render(request, "evals", page=page, offset=offset, size=_EVALS)


@router.get("/evals/new")
def new(request: Request, _: Writing) -> Response:
    return render(request, "edit", saved=None, definition=_EXAMPLE, error=None)


@router.get(_SAVED + "/{eval_id}/edit")
def edit(request: Request, api: Reading, eval_id: str) -> Response:
    text = eval_file_text(api.definition(eval_id), Path("eval.yaml"))
    return render(
        request, "edit", saved=api.retrieve(Kind.EVAL, eval_id), definition=text, error=None
    )


@router.post("/evals/new")
def create(request: Request, api: Writing, form: Form) -> Response:
    return _save(request, api, form, None)


@router.post(_SAVED + "/{eval_id}/edit")
def update(request: Request, api: Writing, form: Form, eval_id: str) -> Response:
    return _save(request, api, form, eval_id)


def _save(request: Request, api: Api, form: dict[str, str], eval_id: str | None) -> Response:
    saved = api.retrieve(Kind.EVAL, eval_id) if eval_id else None
    text, origin = form.get("definition", ""), Origin("The eval", remote=True)
    try:
        given: Given = [Source(mapping(parse_yaml(text, origin), origin.label), origin)], Faults()
        done = api.redefine(saved.id, given) if saved else api.create(Kind.EVAL, given)
    except LightsageError as error:
        shown = for_the_caller(error)
        return render(request, "edit", status_of(shown), saved=saved, definition=text, error=shown)
    return see(f"{_SAVED}/{done.id}")


@router.get(_SAVED + "/{eval_id}")
def one_eval(request: Request, api: Reading, eval_id: str) -> Response:
    return _eval_page(request, api, eval_id, {}, None)


def _eval_page(
    request: Request, api: Api, eval_id: str, form: dict[str, str], error: LightsageError | None
) -> Response:
    saved = api.retrieve(Kind.EVAL, eval_id)
    return render(
        request,
        "eval",
        status_of(error) if error else 200,
        saved=saved,
        runs=api.list_runs(eval_id=saved.id, limit=_HISTORY).data,
        configurations=api.page(Kind.CONFIGURATION, saved.id).data,
        environments=api.page(Kind.ENVIRONMENT).data,
        once=secrets.token_hex(),
        form=form,
        error=error,
        wilson=wilson,
    )


@router.post(_SAVED + "/{eval_id}/launch")
def launch(request: Request, api: Running, form: Form, eval_id: str) -> Response:
    """A form that is sent twice starts one run."""
    typed = {name: value for name, value in form.items() if value.strip()}
    own = ("runs", "configuration_id", "environment", "baseline", "max_cost")
    fields: dict[str, Any] = {name: typed[name] for name in own if name in typed}
    fields |= (
        {"agent": list(filter(str.strip, typed["agent"].split("\n")))} if "agent" in typed else {}
    )
    fields["env"] = {name[4:]: value for name, value in typed.items() if name.startswith("env.")}
    source = Source(fields | {"eval_id": eval_id}, Origin("The form", remote=True), literal=True)
    try:
        run = api.start_run(([source], Faults()), form.get("once", "")[:255])
    except LightsageError as error:
        return _eval_page(request, api, eval_id, form, for_the_caller(error))
    assert isinstance(run, Run)
    return see(RUN_PAGE + run.id)

"""A route for each of the service's operations."""

import inspect
import tempfile
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

from lightsage.inputs.entries import KEYS
from lightsage.inputs.schema import eval_schema
from lightsage.models.request import PlanView
from lightsage.models.saved import Kind
from lightsage.models.suite_runs import SUITE_API
from lightsage.models.team import MAX_UPLOAD, Upload
from lightsage.server import bodies
from lightsage.server.guard import with_key
from lightsage.server.refusals import Refusal, SuiteRefusal
from lightsage.service.api import Api
from lightsage.service.operations import OPERATIONS, Operation

_BYTES = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}
_KEYS = {
    "resume_run": ["env", "setup_env", "concurrency", "max_cost"],
    "rejudge_run": ["judges", "judge_model", "min_pass_rate", "max_cost", "prices", "concurrency"],
    "judge_check": ["judge_model", "concurrency", "max_cost", "prices"],
    "redefine": KEYS[Kind.EVAL],
}
_OF_THE_CLI = ("prompts_file", "env_file", "detach", "$schema")


def api_routes() -> APIRouter:
    router = APIRouter(
        responses={"default": {"model": Refusal | SuiteRefusal, "description": "Refused."}}
    )
    for operation in OPERATIONS:
        for kind in Kind if "{kind}" in operation.path else [None]:
            _add(router, operation, kind)

    @router.post("/v2/uploads", status_code=201, openapi_extra={"requestBody": _BYTES})
    async def upload(
        request: Request, api: Annotated[Api, Depends(with_key("eval:run", "eval:write"))]
    ) -> Upload:
        """A folder as a tar archive, or a JSONL export. Its id then stands for it in a request."""
        with tempfile.TemporaryFile() as file:
            async for chunk in bodies.limited(request, MAX_UPLOAD):
                file.write(chunk)
            return await run_in_threadpool(api.reader.store.uploads.add, file)

    return router


def _add(router: APIRouter, operation: Operation, kind: Kind | None) -> None:
    declared, returns = operation.signature.parameters, operation.returns(kind)

    def endpoint(api: Api, raw: bytes = b"", **arguments: Any) -> Response:
        if "given" in declared:
            arguments["given"] = bodies.as_given(raw)
        if "body" in declared:
            arguments["body"] = bodies.as_model(declared["body"].annotation, raw)
        answer = operation.function(api, **arguments, **({"kind": kind} if kind else {}))
        if isinstance(answer, Iterator):
            return download(answer)
        if not isinstance(answer, BaseModel):
            return JSONResponse(answer, operation.status)
        status = 200 if isinstance(answer, PlanView) else operation.status
        return Response(
            answer.model_dump_json(by_alias=True), status, media_type="application/json"
        )

    vars(endpoint)["__signature__"] = inspect.Signature(list(_parameters(operation, kind)))
    is_stream, schema = returns == Iterator[bytes], _body_schema(operation, kind)
    others: dict[int | str, dict[str, Any]] = {200: _BYTES} if is_stream else {}
    router.add_api_route(
        operation.path.replace("{kind}", kind.route if kind else "").replace(
            "{name}", "{name:path}"
        ),
        endpoint,
        methods=[operation.method],
        status_code=operation.status,
        response_model=None if is_stream else returns,
        response_class=Response if is_stream else JSONResponse,
        responses={200: {"model": PlanView}} if operation.name == "start_run" else others,
        operation_id=operation.name + (f"_{kind.name.lower()}" if kind else ""),
        summary=operation.name.replace("_", " ").capitalize(),
        description=f"{operation.function.__doc__} It needs the scope `{operation.scope}`.",
        tags=[kind.route] if kind else [],
        openapi_extra=schema
        and {"requestBody": {"content": {"application/json": {"schema": schema}}}},
    )


def download(chunks: Iterator[bytes], name: str = "export") -> Response:
    """Never shown in place, where an agent's HTML would have this site's rights."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chunks, media_type="application/octet-stream", headers=headers)


def _parameters(operation: Operation, kind: Kind | None) -> Iterator[inspect.Parameter]:
    def parameter(name: str, annotation: Any) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)

    yield parameter("api", Annotated[Api, Depends(with_key(operation.scope))])
    for name, own in operation.signature.parameters.items():
        if name in ("given", "body"):
            read = bodies.read_small if operation.path.startswith(SUITE_API) else bodies.read_body
            yield parameter("raw", Annotated[bytes, Depends(read)])
        elif name == "eval_id" and kind not in (None, Kind.CONFIGURATION):
            continue  # Only a configuration belongs to an eval.
        elif name not in ("self", "kind"):
            place = Header(max_length=255) if name == "idempotency_key" else Query()
            in_path = f"{{{name}}}" in operation.path
            annotation = own.annotation if in_path else Annotated[own.annotation, place]
            yield parameter(name, annotation).replace(default=own.default)


def _body_schema(operation: Operation, kind: Kind | None) -> dict[str, Any] | None:
    declared = operation.signature.parameters
    if "body" in declared:
        return dict(declared["body"].annotation.model_json_schema())
    if "given" not in declared:
        return None
    known = _request_fields()
    own = {"server": {"type": "object"}}
    names = KEYS[kind] if kind else _KEYS.get(operation.name, known)
    fields = {n: (known | own).get(n, {"type": "string"}) for n in names if n not in _OF_THE_CLI}
    return {"type": "object", "properties": fields}


@cache
def _request_fields() -> dict[str, Any]:
    return dict(eval_schema(None)["properties"])

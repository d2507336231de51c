"""Puts the routes together."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lightsage import __version__
from lightsage.core.errors import LightsageError
from lightsage.core.logging import log_exception
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.inputs.secrets import provider_secrets
from lightsage.server import bodies, eval_pages, live, run_pages, sessions
from lightsage.server.guard import settings_of, with_key
from lightsage.server.observing import HEADERS, Metrics, Observed
from lightsage.server.refusals import body_of, for_the_caller, status_of
from lightsage.server.routes import api_routes
from lightsage.store import Store
from lightsage.store.leases import read_load

_API = ("/v1/", "/v2/", "/healthz", "/readyz", "/metrics")


def create_app(settings: Settings) -> FastAPI:
    hub, metrics = live.Hub(settings), Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(hub.watch())
        yield
        watching.cancel()

    app = FastAPI(
        title="Lightsage",
        version=__version__,
        openapi_url=None,
        lifespan=lifespan,
        redirect_slashes=False,
    )
    app.state.settings, app.state.hub = settings, hub
    reading: dict[str, Any] = {
        "dependencies": [Depends(with_key("studio:read"))],
        "include_in_schema": False,
    }

    @app.get("/healthz")
    async def health() -> dict[str, bool]:
        """The process is up."""
        return {"ok": True}

    @app.get("/readyz")
    def ready() -> dict[str, bool]:
        """Its store answers too. Otherwise, 503."""
        Store(settings).feed.last_id()
        return {"ok": True}

    @app.get("/metrics", **reading)
    def measured() -> Response:
        text = metrics.text(read_load(Store(settings).database), hub.listeners)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    @app.get("/v2/openapi.json", **reading)
    def document() -> dict[str, Any]:
        return app.openapi()

    for router in (api_routes(), live.router):
        app.include_router(router)
    for router in (sessions.router, run_pages.router, eval_pages.router):
        app.include_router(router, include_in_schema=False)
    for kind in (
        LightsageError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        Exception,
    ):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Observed, metrics=metrics)
    return app


def _as_ours(error: Exception, request: Request) -> LightsageError:
    if isinstance(error, LightsageError):
        return for_the_caller(error)
    if isinstance(error, RequestValidationError):
        return bodies.invalid(error.errors()[0])
    if isinstance(error, HTTPException) and error.status_code in (404, 405):
        code = "not_found" if error.status_code == 404 else "wrong_method"
        return LightsageError(
            code, "There is no such route.", "Check the address, and any id in it."
        )
    if isinstance(error, HTTPException | ClientDisconnect):
        return LightsageError("invalid_input", "The request cannot be read.")
    log_exception("internal_error", Masker(provider_secrets(settings_of(request))).text)
    return LightsageError("internal_error", "A fault in Lightsage itself.", "Its log has more.")


async def _refuse(request: Request, raised: Exception) -> Response:
    error = _as_ours(raised, request)
    if request.url.path.startswith(_API):
        body, headers = body_of(error, request.url.path), getattr(raised, "headers", None)
        response = Response(json.dumps(body), status_of(error), headers, "application/json")
    else:
        response = sessions.refusal(request, error)
    response.headers.update(HEADERS)
    return response

"""Who is calling, and what they may do."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.models.team import KEY_HEADER, ApiKey, Scope
from lightsage.service.api import Api
from lightsage.store import Store

_Header = Annotated[str | None, Depends(APIKeyHeader(name=KEY_HEADER, auto_error=False))]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def settings_of(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


def admit(request: Request, key: ApiKey | None, *scopes: Scope) -> Api:
    """It needs one of `scopes`. What it returns sees only the key's project."""
    if not key:
        remedy = f"Send a valid one in the header {KEY_HEADER}."
        raise LightsageError("unauthorized", "The key is missing, unknown or revoked.", remedy)
    request.state.key = key
    if not set(scopes) & set(key.scopes):
        scope = scopes[0]
        remedy = f"Ask for one that was made with --scope {scope}."
        raise LightsageError("forbidden", f"This key lacks the scope {scope}.", remedy)
    return Api(settings_of(request).for_project(key.project), key=key)


def with_key(*scopes: Scope) -> Callable[..., Api]:
    def caller(request: Request, header: _Header, bearer: _Bearer) -> Api:
        secret = request.state.secret = header or (bearer.credentials if bearer else "")
        return admit(request, Store(settings_of(request)).access.by_key(secret), *scopes)

    return caller

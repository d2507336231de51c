"""How an operation is declared. The server's routes and the client's calls both come from this."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, Protocol

from lightsage.models.base import Page
from lightsage.models.event import FeedPage
from lightsage.models.saved import VIEWS, Kind, Saved
from lightsage.models.team import Scope


@dataclass(frozen=True)
class Operation:
    """Its `given` or `body` parameter is the request's body. The others are in its address."""

    method: str
    path: str
    """With `{kind}`, there is a route for each kind of saved entry."""
    scope: Scope
    status: int
    function: Callable[..., Any] = field(repr=False)

    @property
    def name(self) -> str:
        return self.function.__name__

    def returns(self, kind: Kind | None) -> Any:
        declared = self.signature.return_annotation
        if kind and declared in (Saved, Page[Saved]):
            return VIEWS[kind] if declared is Saved else Page.__class_getitem__(VIEWS[kind])
        return declared

    @property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


class Transport(Protocol):
    flags: str
    """What another command needs, to reach the same server."""

    def call(self, operation: Operation, arguments: dict[str, Any]) -> Any: ...

    def events(self, run_id: str, after: int, *, brief: bool) -> FeedPage: ...


class _Caller(Protocol):
    @property
    def transport(self) -> Transport | None: ...


OPERATIONS: list[Operation] = []


def operation[S: _Caller, **P, T](
    route: str, scope: Scope, status: int = 200
) -> Callable[[Callable[Concatenate[S, P], T]], Callable[Concatenate[S, P], T]]:
    def declare(function: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
        method, path = route.split()
        OPERATIONS.append(declared := Operation(method, path, scope, status, function))

        @wraps(function)
        def call(self: S, /, *arguments: P.args, **named: P.kwargs) -> T:
            if not self.transport:
                return function(self, *arguments, **named)
            _, *given = declared.signature.bind(self, *arguments, **named).arguments.items()
            answer: T = self.transport.call(declared, dict(given))
            return answer

        return call

    return declare

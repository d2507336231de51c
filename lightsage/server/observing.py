"""A log line and a measurement for each request, and the headers that every answer has."""

import time

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lightsage.core.logging import logger
from lightsage.store.leases import Load

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = ["method", "route", "status"]
        self.requests = Histogram(
            "lightsage_request_seconds", "To an answer's start.", labels, registry=registry
        )
        self._workers = Gauge("lightsage_workers", "With a lease.", registry=registry)
        self._slots = Gauge(
            "lightsage_worker_slots", "Attempts that they take at once.", registry=registry
        )
        self._attempts = Gauge(
            "lightsage_attempts", "Of active runs.", ["status"], registry=registry
        )
        self._monitors = Gauge("lightsage_monitors", "Open event streams.", registry=registry)

    def text(self, load: Load, monitors: int) -> bytes:
        self._workers.set(load.workers)
        self._slots.set(load.slots)
        self._monitors.set(monitors)
        for status, count in load.attempts.items():
            self._attempts.labels(status).set(count)
        return generate_latest(self._registry)


class Observed:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics
        self._log = logger()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), None

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
                self._note(scope, status := message["status"], time.perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except Exception:  # Its answer is made further out.
            if not status:
                self._note(scope, 500, time.perf_counter() - began)
            raise

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, since an address may hold a name or a sign-in link.
        route = getattr(scope.get("route"), "path", "other")
        method = "other" if status == 405 or route == "other" else scope["method"]
        self._metrics.requests.labels(method, route, status).observe(seconds)
        key = scope.get("state", {}).get("key")
        who = {"key": key.id, "project": key.project} if key else {}
        self._log.info(
            "request", method=method, route=route, status=status, ms=round(1000 * seconds, 1), **who
        )

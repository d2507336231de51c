"""A run's events as they happen. However many listen, the store is asked once."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, NamedTuple
from weakref import WeakValueDictionary

from fastapi import APIRouter, Depends, Header, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from lightsage.core.errors import StoreError
from lightsage.core.settings import Settings
from lightsage.server.guard import with_key
from lightsage.server.refusals import Refusal
from lightsage.service.api import AfterId, Api
from lightsage.store import Store

_TICK_SECONDS, _QUIET_SECONDS = 0.05, 10
router = APIRouter(responses={"default": {"model": Refusal, "description": "Refused."}})


class _Batch(NamedTuple):
    text: bytes
    cursor: int
    more: bool
    ended: bool


class _Moment:
    """The time until a run next changes, and what was read of it meanwhile."""

    def __init__(self) -> None:
        self.over = asyncio.Event()
        self.batches: WeakValueDictionary[tuple[int, bool], asyncio.Task[_Batch]] = (
            WeakValueDictionary()
        )


class Hub:
    def __init__(self, settings: Settings) -> None:
        self.listeners = 0
        self.closing = False
        self._store = Store(settings)
        self._began = self._store.feed.last_id()
        self._moments: WeakValueDictionary[str, _Moment] = WeakValueDictionary()

    async def watch(self) -> None:
        last = self._began
        while not self.closing:
            await asyncio.sleep(_TICK_SECONDS if self._moments else 5 * _TICK_SECONDS)
            with suppress(StoreError):
                changed = await run_in_threadpool(self._store.feed.changed_after, last)
                last = max([last, *changed.values()])
                for run_id in changed:
                    if moment := self._moments.pop(run_id, None):
                        moment.over.set()
        for moment in list(self._moments.values()):
            moment.over.set()

    async def follow(
        self, run_id: str, after: int, brief: bool, secret: str
    ) -> AsyncIterator[bytes]:
        """It stops short of its end if the store or the server goes away. The caller comes back."""
        checked = time.monotonic()
        self.listeners += 1
        try:
            while not self.closing:
                moment = self._moments.setdefault(run_id, _Moment())
                if not (reading := moment.batches.get((after, brief))):
                    read = run_in_threadpool(self._read, run_id, after, brief)
                    reading = moment.batches[after, brief] = asyncio.create_task(read)
                batch = await asyncio.shield(reading)
                yield batch.text or b":\n\n"
                if batch.ended:
                    return
                after = batch.cursor
                with suppress(TimeoutError):
                    await asyncio.wait_for(moment.over.wait(), 0 if batch.more else _QUIET_SECONDS)
                if not moment.over.is_set():
                    moment.batches.pop((after, brief), None)
                if time.monotonic() - checked > _QUIET_SECONDS:
                    if not await run_in_threadpool(self._store.access.by_key, secret):
                        return
                    checked = time.monotonic()
        except StoreError:
            return
        finally:
            self.listeners -= 1

    def _read(self, run_id: str, after: int, brief: bool) -> _Batch:
        page = self._store.feed.after(run_id, after, brief=brief)
        parts = [f"id: {e.event_id}\ndata: {e.model_dump_json()}\n\n" for e in page.events]
        parts += ["event: end\ndata: {}\n\n"] if page.ended else []
        return _Batch("".join(parts).encode(), page.cursor, page.more, page.ended)


@router.get(
    "/v2/eval-runs/{run_id}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
def events(
    request: Request,
    api: Annotated[Api, Depends(with_key("studio:read"))],
    run_id: str,
    after_id: AfterId = 0,
    last_event_id: Annotated[AfterId | None, Header()] = None,
    brief: bool = False,
) -> StreamingResponse:
    """Each event once and in order, then one named `end`. `brief` gives only what a view shows."""
    hub: Hub = request.app.state.hub
    after = after_id if last_event_id is None else last_event_id
    stream = hub.follow(api.reader.resolve(run_id), after, brief, request.state.secret)
    return StreamingResponse(
        stream, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )

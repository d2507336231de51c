"""Follows runs through the store, so it works from any process and at any moment."""

import time
from collections.abc import Iterator

from lightsage.models.event import RunEvent, Snapshot
from lightsage.models.run import RunOverview
from lightsage.store import Store

POLL_SECONDS = 0.05
_LIVENESS_SECONDS = 1


class Follower:
    """A `brief` one gives what a view shows. Any other gives every event, each once."""

    def __init__(self, store: Store, *, brief: bool) -> None:
        self.endings: dict[str, RunOverview | None] = {}
        """For every run that it has followed, how it ended, if it has seen that."""
        self._store = store
        self._brief = brief
        self._cursors: dict[str, int] = {}
        self._left_at: dict[str, int] = {}
        self._newcomers_after: int | None = None
        self._looked = time.monotonic()

    @property
    def ended(self) -> bool:
        return not self._cursors

    def follow(self, run_id: str, after: int) -> None:
        self._cursors.setdefault(run_id, max(after, self._left_at.get(run_id, 0)))
        self.endings.setdefault(run_id)

    def join(self, run_id: str) -> Snapshot:
        """Follow from now on. The snapshot stands for what came before."""
        snapshot = self._store.feed.snapshot(run_id)
        self.follow(run_id, snapshot.after_id)
        return snapshot

    def watch_all(self) -> list[str]:
        """The active runs. `newcomers` then gives those that start later."""
        self._newcomers_after = self._store.feed.last_id()
        return self._store.lifecycle.active()

    def newcomers(self) -> dict[str, int]:
        """Each with the cursor just before its start."""
        if self._newcomers_after is None:
            return {}
        started = self._store.feed.started_after(self._newcomers_after)
        self._newcomers_after = max([self._newcomers_after, *started.values()])
        return {
            run_id: first - 1
            for run_id, first in started.items()
            if run_id not in self._cursors and first > self._left_at.get(run_id, 0)
        }

    def poll(self) -> Iterator[RunEvent]:
        """All that has happened since the last call."""
        if time.monotonic() - self._looked > _LIVENESS_SECONDS:
            self._looked = time.monotonic()
            self._store.lifecycle.active()
        for run_id in list(self._cursors):
            more = True
            while more:
                page = self._store.feed.after(run_id, self._cursors[run_id], brief=self._brief)
                self._cursors[run_id], more = page.cursor, page.more
                for event in page.events:
                    if event.type == "run_ended":
                        self.endings[run_id] = RunOverview(**event.data)
                    yield event
            if page.ended:
                self._left_at[run_id] = self._cursors.pop(run_id)

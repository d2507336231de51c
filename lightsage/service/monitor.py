"""Follows runs through the store, so it works from any process and at any moment."""

import time
from collections.abc import Iterator

from lightsage.models.event import RunEvent, Snapshot
from lightsage.models.run import RunOverview
from lightsage.service.api import Api

POLL_SECONDS = 0.05
_LOOK_SECONDS = 0.5


class Follower:
    """A `brief` one gives what a view shows. Any other gives every event, each once."""

    def __init__(self, api: Api, *, brief: bool) -> None:
        self.endings: dict[str, RunOverview | None] = {}
        """For every run that it has followed, how it ended, if it has seen that."""
        self._api = api
        self._brief = brief
        self._cursors: dict[str, int] = {}
        self._left_at: dict[str, int] = {}
        self._newcomers_after: int | None = None
        self._looked = 0.0

    @property
    def ended(self) -> bool:
        return not self._cursors

    def follow(self, run_id: str, after: int) -> None:
        self._cursors.setdefault(run_id, max(after, self._left_at.get(run_id, 0)))
        self.endings.setdefault(run_id)

    def join(self, run_id: str) -> Snapshot:
        """Follow from now on. The snapshot stands for what came before."""
        snapshot = self._api.snapshot(run_id)
        self.follow(run_id, snapshot.after_id)
        return snapshot

    def watch_all(self) -> list[str]:
        """The active runs. `newcomers` then gives those that start later."""
        now = self._api.activity()
        self._newcomers_after = now.last_id
        return now.active

    def newcomers(self) -> dict[str, int]:
        """Each with the cursor just before its start."""
        too_soon = not self.ended and time.monotonic() - self._looked < _LOOK_SECONDS
        if self._newcomers_after is None or too_soon:
            return {}
        since, self._looked = self._api.activity(self._newcomers_after), time.monotonic()
        started, self._newcomers_after = since.started, since.last_id
        return {
            run_id: first - 1
            for run_id, first in started.items()
            if run_id not in self._cursors and first > self._left_at.get(run_id, 0)
        }

    def poll(self) -> Iterator[RunEvent]:
        """All that has happened since the last call."""
        for run_id in list(self._cursors):
            more = True
            while more:
                page = self._api.events(run_id, self._cursors[run_id], brief=self._brief)
                self._cursors[run_id], more = page.cursor, page.more
                for event in page.events:
                    if event.type == "run_ended":
                        self.endings[run_id] = RunOverview(**event.data)
                    yield event
            if page.ended:
                self._left_at[run_id] = self._cursors.pop(run_id)

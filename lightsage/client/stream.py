"""Reads a run's server-sent events, and connects again where it left off."""

import threading
import time
from collections.abc import Callable, Iterator
from queue import Queue

from lightsage.core.errors import LightsageError, OutageError
from lightsage.models.event import FeedPage, RunEvent


class EventStream:
    def __init__(self, connect: Callable[[int], Iterator[bytes]], after: int) -> None:
        self._connect = connect
        self._taken = self._read = after
        # Bounded, so that a slow reader slows the server and memory stays flat.
        self._arrived: Queue[RunEvent | Exception | None] = Queue(1000)
        threading.Thread(target=self._listen, daemon=True).start()

    def take(self) -> FeedPage:
        events: list[RunEvent] = []
        ended = False
        for _ in range(self._arrived.qsize()):
            if isinstance(item := self._arrived.get(), Exception):
                raise item
            ended = item is None
            events += [item] if item else []
        self._taken = events[-1].event_id if events else self._taken
        return FeedPage(
            events=events, cursor=self._taken, more=len(events) > 500 and not ended, ended=ended
        )

    def _listen(self) -> None:
        try:
            while not self._read_to_end(self._connect(self._read)):
                time.sleep(0.2)
            self._arrived.put(None)
        except LightsageError as error:
            self._arrived.put(None if error.code == "not_found" else error)  # It was deleted.
        except Exception as error:
            self._arrived.put(error)

    def _read_to_end(self, chunks: Iterator[bytes]) -> bool:
        held = bytearray()
        try:
            for chunk in chunks:
                held += chunk
                *lines, held = held.split(b"\n") if b"\n" in chunk else [held]
                for line in lines:
                    if line == b"event: end":
                        return True
                    if line.startswith(b"data: "):
                        event = RunEvent.model_validate_json(line[6:], extra="ignore")
                        self._read = event.event_id
                        self._arrived.put(event)
        except OutageError:
            pass
        return False

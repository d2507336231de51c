"""The one door from an attempt to the store. All that passes it is masked."""

import time
from typing import Literal

from lightsage.core.masking import MaskedStream
from lightsage.core.text import Ends
from lightsage.models.event import Event, EventType, phase_event
from lightsage.models.result import Phase, Result
from lightsage.runner.context import RunContext
from lightsage.store.evidence import Chunk

_FLUSH_SIZE = 2**20
# Pieces of text that come within this time are joined. A monitor gets them that much later.
_JOIN_SECONDS = 0.05
_PIECE_SIZE = 64 * 2**10


class Recorder:
    def __init__(self, context: RunContext, result: Result) -> None:
        self.masker = context.masker
        self.result = result
        self._context = context
        self._events: list[Event] = []
        self._chunks: list[Chunk] = []
        self._chunk_count = 0
        self._size = 0
        self._handed_over = 0.0

    def enter(self, phase: Phase | Literal["done"]) -> None:
        self._events.append(phase_event(phase))
        self._hand_over()

    def event(self, event: Event) -> None:
        masker = self.masker
        event.message, event.data = masker.text(event.message), masker.data(event.data)
        event.tool_call_id = event.tool_call_id and masker.text(event.tool_call_id)
        self._events.append(event)
        self._grew(len(event.message))

    def piece(self, kind: EventType, masked: str) -> None:
        """Part of a stream of text. It joins the last piece while that is small and still here."""
        last = self._events[-1] if self._events else None
        if last and last.type == kind and "piece" in last.data and len(last.message) < _PIECE_SIZE:
            last.message += masked
        else:
            self._events.append(Event(type=kind, message=masked, data={"piece": True}))
        self._grew(len(masked))

    def file_chunk(self, file_index: int, masked: bytes) -> None:
        if masked:
            self._chunk_count += 1
            self._chunks.append((self._chunk_count, file_index, masked))
            self._grew(len(masked))

    def _grew(self, size: int) -> None:
        self._size += size + 200
        if self._size > _FLUSH_SIZE:  # Waiting for the write keeps memory flat.
            self._flush(None)

    def tick(self) -> None:
        if self._events and (
            "piece" not in self._events[-1].data
            or time.monotonic() - self._handed_over > _JOIN_SECONDS
        ):
            self._hand_over()

    def save(self) -> None:
        self._flush(self.result)

    def _hand_over(self) -> None:
        self._context.journal.note(self.result.id, self._events)
        self._events, self._handed_over = [], time.monotonic()

    def _flush(self, result: Result | None) -> None:
        self._hand_over()
        self._context.store.evidence.add(
            self._context.journal, self.result.id, self._chunks, result
        )
        self._chunks, self._size = [], 0


class TextTrace:
    """Records one stream of plain text, and keeps its two ends at hand."""

    def __init__(self, recorder: Recorder, kind: EventType, keep: int) -> None:
        self._recorder = recorder
        self._kind = kind
        self._stream = MaskedStream(recorder.masker)
        self._ends = Ends(keep)

    def feed(self, data: bytes) -> None:
        self._add(self._stream.feed(data))

    def catch_up(self) -> None:
        self._add(self._stream.whole_lines())

    def cut(self, count: int) -> None:
        mark = self._stream.cut(count)
        self._ends.add(mark)
        self._recorder.result.output_cut_bytes += count
        self._recorder.event(Event(type="cut", message=mark.strip(), data={"bytes": count}))

    def close(self) -> str:
        self._add(self._stream.close())
        return self._ends.text()

    def _add(self, text: str) -> None:
        if text:
            self._ends.add(text)
            self._recorder.piece(self._kind, text)

"""The one door from an attempt to the store. All that passes it is masked."""

import time

from pydantic import SecretStr

from lightsage.core.masking import MaskedStream, Masker
from lightsage.core.text import Ends
from lightsage.models.event import Event, EventType
from lightsage.models.result import Result
from lightsage.runner.context import RunContext
from lightsage.store.evidence import Batch

_FLUSH_SIZE = 2**20
_FLUSH_SECONDS = 0.2
_PIECE_SIZE = 64 * 2**10


class Recorder:
    def __init__(self, context: RunContext, result: Result) -> None:
        self.masker = context.plan.masker
        self.result = result
        self._context = context
        self._batch = Batch()
        self._size = 0
        self._oldest = 0.0
        self._chunks = 0

    def learn(self, secrets: dict[str, SecretStr]) -> None:
        """Mask these too, also in what setup has already printed."""
        if secrets:
            self.masker = Masker(secrets.items(), self.masker)
            for command in self.result.setup_output:
                command.output = self.masker.text(command.output)

    def event(self, event: Event) -> None:
        masker = self.masker
        event.message, event.data = masker.text(event.message), masker.data(event.data)
        event.tool_call_id = event.tool_call_id and masker.text(event.tool_call_id)
        self._batch.events.append(event)
        self._grew(len(event.message))

    def piece(self, kind: EventType, masked: str) -> None:
        """Part of a stream of text. It joins the last piece while that is small and unsaved."""
        events = self._batch.events
        last = events[-1] if events else None
        if last and last.type == kind and "piece" in last.data and len(last.message) < _PIECE_SIZE:
            last.message += masked
        else:
            events.append(Event(type=kind, message=masked, data={"piece": True}))
        self._grew(len(masked))

    def file_chunk(self, file_index: int, masked: bytes) -> None:
        if masked:
            self._chunks += 1
            self._batch.chunks.append((self._chunks, file_index, masked))
            self._grew(len(masked))

    def _grew(self, size: int) -> None:
        self._oldest = self._oldest or time.monotonic()
        self._size += size + 200
        if self._size > _FLUSH_SIZE:
            self._flush(None)

    def tick(self) -> None:
        """Keep the stored trace fresh, in case the runner dies."""
        if self._oldest and time.monotonic() - self._oldest > _FLUSH_SECONDS:
            self._flush(None)

    def save(self) -> None:
        self._flush(self.result)

    def _flush(self, result: Result | None) -> None:
        self._context.store.evidence.add(self._context.run_id, self.result.id, self._batch, result)
        self._batch, self._size, self._oldest = Batch(), 0, 0.0


class TextTrace:
    """Records one stream of plain text, and keeps its two ends at hand."""

    def __init__(self, recorder: Recorder, kind: EventType, keep: int) -> None:
        self._recorder = recorder
        self._kind = kind
        self._stream = MaskedStream(recorder.masker)
        self._ends = Ends(keep)

    def feed(self, data: bytes) -> None:
        self._add(self._stream.feed(data))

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

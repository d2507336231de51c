"""Stores the files that the agent changed, and puts their diffs in the trace."""

import stat

from pydantic import NonNegativeInt

from lightsage.backends.sandbox import Sandbox
from lightsage.core.diff import unified_diff
from lightsage.core.masking import MaskedStream
from lightsage.core.text import excerpt, plural
from lightsage.models.base import Model
from lightsage.models.event import Event
from lightsage.models.result import ChangedFile
from lightsage.runner.recorder import Recorder
from lightsage.sandbox.changes import DIFF_LIMIT

_MAX_BYTES = 64 * 2**20
_MAX_FILES = 10_000
_DIFF_SIZE = 100 * 2**10
_ALL_DIFFS = 2 * 2**20


class _Count(Model):
    count: NonNegativeInt
    path: str = ""


def capture_files(sandbox: Sandbox, recorder: Recorder) -> None:
    current: _File | None = None
    room, entries, diff_room = _MAX_BYTES, 0, _ALL_DIFFS
    for op, header, data in sandbox.transfer("changes", max_bytes=room, max_files=_MAX_FILES):
        if op in ("file", "counted"):
            diff_room -= current.close(diff_room) if current else 0
            current = None
            entries += 1
        room -= len(data) if op == "new" else 0
        if room < 0 or entries > 2 * _MAX_FILES or len(str(header)) > 2**15:
            raise sandbox.garbled("it sent more files than it may keep")
        if op == "file":
            current = _File(recorder, sandbox.parse(ChangedFile, header))
        elif op == "counted":
            folder = sandbox.parse(_Count, header)
            message = f"{plural(folder.count, 'more file')} changed in {folder.path}/ (not kept)"
            recorder.event(Event(type="file_change", message=message, data=folder.model_dump()))
        elif current:
            current.receive(op, data, sandbox.parse(_Count, header).count if op == "cut" else 0)
    if current:
        current.close(diff_room)


class _File:
    def __init__(self, recorder: Recorder, file: ChangedFile) -> None:
        file.path = recorder.masker.text(file.path)
        self._recorder = recorder
        self._file = file
        self._index = len(recorder.result.changed_files)
        recorder.result.changed_files.append(file)
        # These escapes take any bytes to text and back unchanged, so an image stays whole.
        self._stream = MaskedStream(recorder.masker, "surrogateescape")
        self._new: list[str] | None = []
        self._size = 0
        self._old = "" if file.change == "added" else None

    def receive(self, op: str, data: bytes, cut: int) -> None:
        if op == "old":
            old = MaskedStream(self._recorder.masker, "surrogateescape")
            self._old = old.feed(data) + old.close()
        elif op == "cut":
            self._file.cut_bytes = cut
            self._keep(self._stream.cut(cut))
        else:
            self._keep(self._stream.feed(data))

    def _keep(self, text: str) -> None:
        self._recorder.file_chunk(self._index, text.encode(errors="surrogateescape"))
        self._size += len(text)
        if self._new is None or self._size > DIFF_LIMIT or self._file.cut_bytes:
            self._new = None
        else:
            self._new.append(text)

    def close(self, diff_room: int) -> int:
        """Returns how much of the room for diffs this took."""
        self._keep(self._stream.close())
        file = self._file
        diff = excerpt(self._diff(), _DIFF_SIZE) if diff_room > 0 else "(too many diffs to show)"
        kind = "link " if stat.S_ISLNK((file.mode or 0) & 0o170000) else ""
        message = f"{file.change} {kind}{file.path}\n{diff}".rstrip("\n")
        self._recorder.event(Event(type="file_change", message=message, data=file.model_dump()))
        return len(diff)

    def _diff(self) -> str:
        if self._new is None:
            return f"({self._file.size:,} bytes: too large to show)" if self._file.size else ""
        new, old = "".join(self._new), self._old or ""
        if "\0" in new or "\0" in old:
            return "(binary)"
        if self._old is None and new:
            return f"(its earlier content was not kept; it now holds)\n{new}"
        return unified_diff(old, new)

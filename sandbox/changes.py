"""Finds the workspace files that the agent changed, and what they held before."""

from __future__ import annotations

import os
import stat
import time

from . import ROOT, WORKSPACE, tree
from .frames import CHUNK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .frames import Frame

    Signature = tuple[int, int, int, int]

# The workspace as the run's image holds it. With it an attempt copies only what setup changed.
_BASELINE = f"{ROOT}/baseline"
_AFTER_SETUP = f"{ROOT}/after-setup"
DIFF_LIMIT = 1024 * 1024
_COPY_BUDGET = 32 * 1024 * 1024
_COPY_COST = 8 * 1024
_CROWD = 100
_CLOCK_REALTIME_COARSE = 5
# What a tool adds to these is counted, not kept. An edit to an installed package is kept.
_PACKAGES = frozenset({"node_modules", "site-packages", ".venv", "venv"})
_CACHES = frozenset({".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})


def keep_baseline() -> None:
    os.makedirs(_BASELINE, 0o700, exist_ok=True)
    for path, info in tree.walk(WORKSPACE):
        if _worth_copying(path, info):
            _copy(path, info, _BASELINE)


class Snapshot:
    def __init__(self, started_ns: int) -> None:
        self._before: dict[str, Signature] = {}
        copy_from = started_ns if os.path.isdir(_BASELINE) else 0
        budget = _COPY_BUDGET
        for path, info in tree.walk(WORKSPACE):
            self._before[path] = _signature(info)
            if info.st_ctime_ns >= copy_from and budget > 0 and _worth_copying(path, info):
                budget -= info.st_size + _COPY_COST
                _copy(path, info, _AFTER_SETUP)
        # File times move in ticks: an edit in the tick of setup's last write would not show.
        newest = max((signature[3] for signature in self._before.values()), default=0)
        for _ in range(20):
            if file_clock() > newest:
                break
            time.sleep(0.001)

    def changes(self, max_bytes: int, max_files: int) -> Iterator[Frame]:
        """A `file` frame for each change, then its content in `old`, `new` and `cut` frames."""
        unseen, now = dict(self._before), {}
        for path, info in tree.walk(WORKSPACE):
            if unseen.pop(path, None) != _signature(info):
                now[path] = info
        counted: dict[str, int] = {}
        kept: dict[str, tuple[bool, int]] = {}
        for path in (*now, *unseen):
            edited = path in now and path in self._before
            if folder := _folder_among(path, _CACHES if edited else _CACHES | _PACKAGES):
                counted[folder] = counted.get(folder, 0) + 1
            else:
                kept[path] = edited, now[path].st_size if path in now else 0
        sent, too_large = 0, []
        for path in _telling_first(kept):
            if sent >= max_files:
                counted["."] = counted.get(".", 0) + 1
            elif kept[path][1] > max_bytes:
                sent += 1
                too_large.append(path)
            else:
                for header, payload in self._change(path, now.get(path), max_bytes):
                    sent += header["op"] == "file"
                    max_bytes -= len(payload) if header["op"] == "new" else 0
                    yield header, payload
        for path in too_large:  # They share what the whole ones left.
            yield from self._change(path, now[path], max_bytes // len(too_large))
        for folder in sorted(counted)[:max_files]:
            yield {"op": "counted", "path": folder, "count": counted[folder]}, b""

    def _change(self, path: str, info: os.stat_result | None, room: int) -> Iterator[Frame]:
        header = {"op": "file", "path": _relative(path), "change": "deleted"}
        old = self._old_content(path)
        try:
            if info is None:
                yield header, b""
            elif not self._only_touched(path, info, old):
                change = "modified" if path in self._before else "added"
                yield {**header, "change": change, "size": info.st_size, "mode": info.st_mode}, b""
                yield from _new_content(path, info, room)
            else:
                return
        except OSError:
            return  # A background process removed it.
        if old is not None:
            yield {"op": "old"}, old

    def _only_touched(self, path: str, info: os.stat_result, old: bytes | None) -> bool:
        if old is None or self._before[path][:2] != (info.st_mode, info.st_size):
            return False
        return tree.content(path, DIFF_LIMIT) == old

    def _old_content(self, path: str) -> bytes | None:
        if path not in self._before:
            return None
        for folder in (_AFTER_SETUP, _BASELINE):
            try:
                if _signature(os.lstat(folder + path))[1:3] == self._before[path][1:3]:
                    return tree.content(folder + path, DIFF_LIMIT)
            except OSError:
                continue
        return None


def file_clock() -> int:
    """The clock that the kernel stamps files with."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def _telling_first(files: dict[str, tuple[bool, int]]) -> list[str]:
    """Given (edited, size): an order in which no log or build folder crowds out the source."""
    below: dict[str, int] = {}
    for path in files:
        for folder in _folders_above(path):
            below[folder] = below.get(folder, 0) + 1

    def rank(path: str) -> tuple[bool, int, bool, int, str]:
        edited, size = files[path]
        crowds = sum(below[folder] > _CROWD for folder in _folders_above(path))
        return size > DIFF_LIMIT, crowds, not edited, size, path

    return sorted(files, key=rank)


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _new_content(path: str, info: os.stat_result, room: int) -> Iterator[Frame]:
    size = info.st_size
    if stat.S_ISLNK(info.st_mode) and size <= room:
        yield {"op": "new"}, tree.content(path, size)
        return
    head = size if size <= room else room // 2
    with tree.open_file(path) as file:
        for start, end in [(0, size)] if head == size else [(0, head), (size - head, size)]:
            if start:
                yield {"op": "cut", "count": size - 2 * head}, b""
                file.seek(start)
            for offset in range(start, end, CHUNK):
                yield {"op": "new"}, file.read(min(CHUNK, end - offset))


def _signature(info: os.stat_result) -> Signature:
    return info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def _relative(path: str) -> str:
    return path[len(WORKSPACE) + 1 :]


def _folder_among(path: str, names: frozenset[str]) -> str | None:
    parts = _relative(path).split("/")[:-1]
    for depth, part in enumerate(parts, 1):
        if part in names:
            return "/".join(parts[:depth])
    return None


def _worth_copying(path: str, info: os.stat_result) -> bool:
    return info.st_size <= DIFF_LIMIT and not _folder_among(path, _CACHES | _PACKAGES)


def _copy(path: str, info: os.stat_result, folder: str) -> None:
    target = folder + path
    try:
        os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
        with open(target, "wb") as file:
            file.write(tree.content(path, DIFF_LIMIT))
        os.utime(target, ns=(info.st_mtime_ns, info.st_mtime_ns))
    except OSError:
        return  # The change is then reported without a diff.

"""Walks and reads files that an agent may have left in any state."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator
    from io import BufferedReader


def walk(root: str, skip: Container[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Every regular file and link below `root`. No link is followed."""
    folders = [root]
    while folders:
        try:
            entries = list(os.scandir(folders.pop()))
        except OSError:
            continue
        for entry in entries:
            try:
                if entry.path in skip:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                    continue
                info = entry.stat(follow_symlinks=False)
            except OSError:
                continue  # A background process removed it.
            if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                yield entry.path, info


def open_file(path: str) -> BufferedReader:
    """Opens without hanging, even if `path` has just become a link or a pipe."""
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def content(path: str, limit: int) -> bytes:
    """A file's first bytes, or a link's target."""
    if os.path.islink(path):
        return os.fsencode(os.readlink(path))
    with open_file(path) as file:
        return file.read(limit)

"""Walks and reads files that an agent may have left in any state."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator
    from io import BufferedReader


def walk(root: str, skip: Container[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Every regular file and link below `root`. No link is followed."""
    folders = [root]
    while folders:
        yield from _entries(folders.pop(), skip, folders)


def _entries(
    folder: str, skip: Container[str], folders: list[str]
) -> list[tuple[str, os.stat_result]]:
    """Through a descriptor, so that the kernel does not walk the whole path for each file."""
    prefix, found = folder.rstrip("/") + "/", []
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return []
    try:
        for entry in os.scandir(descriptor):
            if (path := prefix + entry.name) in skip:
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                    found.append((path, entry.stat(follow_symlinks=False)))
            except OSError:
                continue  # A background process removed it.
    except OSError:
        pass
    finally:
        os.close(descriptor)
    return found


def open_file(path: str) -> BufferedReader:
    """Opens without hanging, even if `path` has just become a link or a pipe."""
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def content(path: str, limit: int) -> bytes:
    """A file's first bytes, or a link's target."""
    if os.path.islink(path):
        return os.fsencode(os.readlink(path))
    with open_file(path) as file:
        return file.read(limit)

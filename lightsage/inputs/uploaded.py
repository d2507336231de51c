"""Unpacks a folder that a remote user sent. Nothing in it is trusted."""

import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lightsage.core.errors import AttemptError
from lightsage.core.ids import is_upload
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.store import Store

_MOST_BYTES, _MOST_ENTRIES = 2 * 2**30, 500_000


@contextmanager
def folder_of(source: str, settings: Settings) -> Iterator[Path]:
    """`source` is a folder of this machine, or an upload."""
    if not is_upload(source):
        yield Path(source)
        return
    with tempfile.TemporaryDirectory() as parent, tempfile.TemporaryFile() as file:
        Store(settings).uploads.copy(source, file)
        folder = Path(parent).resolve()
        try:
            with tarfile.open(fileobj=file, mode="r|*") as tar:
                _unpack(tar, folder)
        except (
            tarfile.TarError,
            zlib.error,
            EOFError,
            OSError,
            ValueError,
            OverflowError,
        ) as error:
            cause = one_line(str(getattr(error, "strerror", None) or error))
            message = f"{source} cannot be unpacked: {cause}."
            raise AttemptError("install", "upload_invalid", message) from None
        yield folder


def _unpack(tar: tarfile.TarFile, folder: Path) -> None:
    room, links = _MOST_BYTES, []
    for count, entry in enumerate(tar):
        if (room := room - entry.size) < 0 or count >= _MOST_ENTRIES:
            raise ValueError("it is over the limit of 2 GB or 500,000 files")
        if entry.name.startswith("/") or ".." in entry.name.split("/"):
            raise ValueError("a path in it leads out")
        path = folder / entry.name
        (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if entry.issym():
            links.append((path, entry.linkname))
        elif entry.isreg() and (content := tar.extractfile(entry)):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(entry.mode & 0o777 | 0o600)
            os.utime(path, (entry.mtime, entry.mtime))
    # Last, and each into a folder that is already there, so nothing is written through a link.
    for path, target in links:
        path.symlink_to(target)

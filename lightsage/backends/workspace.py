"""A folder on this machine as a tar stream for the workspace."""

import os
import stat
import tarfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pydantic import SecretStr

from lightsage.backends.sandbox import Owner
from lightsage.backends.selection import Selection
from lightsage.core.errors import AttemptError

_CHUNK = 2**20
# Shorter values are placeholders for servers that need no key, and occur in any source tree.
_SHORTEST_KEY = 16


def archive(
    folder: Path,
    owner: Owner,
    keys: list[tuple[str, SecretStr]],
    selection: Selection | None,
    prefix: str = "",
) -> Iterator[bytes]:
    """Streamed, so that no copy of the folder is written or held. Links stay links.

    With no `selection`, it has all, even what git ignores.
    """
    banned = {k.get_secret_value().encode(): name for name, k in keys if len(k) >= _SHORTEST_KEY}
    try:
        whole = ((path, path.lstat()) for path in folder.rglob("*"))
        entries = selection.entries(folder) if selection else whole
        for path, info in chain([(folder, folder.stat())] if prefix else [], entries):
            entry = tarfile.TarInfo(str(prefix / path.relative_to(folder)))
            entry.mode, entry.mtime = stat.S_IMODE(info.st_mode) | 0o600, int(info.st_mtime)
            entry.uid, entry.gid = owner.uid, owner.gid
            if stat.S_ISDIR(info.st_mode):
                entry.type = tarfile.DIRTYPE
            elif stat.S_ISLNK(info.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
            elif stat.S_ISREG(info.st_mode):
                entry.size = info.st_size
            else:
                continue
            yield entry.tobuf(errors="surrogateescape")
            if entry.size:
                yield from _content(path, entry.size, banned)
    except OSError as error:
        raise AttemptError(
            "install",
            "repository_unreadable",
            f"Could not read {error.filename} in the repository: {error.strerror}.",
            "Make it readable, or list it in a .gitignore.",
        ) from None
    yield bytes(2 * tarfile.BLOCKSIZE)


def _content(path: Path, size: int, banned: dict[bytes, str]) -> Iterator[bytes]:
    overlap = b""
    with path.open("rb") as file:
        for offset in range(0, size, _CHUNK):
            wanted = min(_CHUNK, size - offset)
            if len(chunk := file.read(wanted)) < wanted:
                raise OSError(0, "it changed while it was being read", str(path))
            if name := next((banned[key] for key in banned if key in overlap + chunk), None):
                raise AttemptError(
                    "install",
                    "key_in_repository",
                    f"{path} holds the value of {name}, which must not enter a sandbox.",
                    "Remove it from the file, or list the file in a .gitignore.",
                )
            overlap = chunk[-1024:]
            yield chunk
    if padding := -size % tarfile.BLOCKSIZE:
        yield bytes(padding)

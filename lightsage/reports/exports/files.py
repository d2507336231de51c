"""The files that attempts changed. An agent chose their names, so none is trusted."""

import tarfile
from collections.abc import Iterator
from typing import NamedTuple

from lightsage.core.text import safe_path
from lightsage.reports.exports.material import Material


class File(NamedTuple):
    path: str
    content: bytes
    executable: bool = False


def changed_files(material: Material) -> Iterator[File]:
    """A link becomes a file that holds its target, so nothing leads out of the folder."""
    for result in material.results():
        for index, file in enumerate(result.changed_files):
            if file.change != "deleted":
                path = safe_path(file.path + ".cut" * bool(file.cut_bytes))
                content = b"".join(material.store.evidence.file(result.id, index))
                executable = (file.mode or 0) & 0o170100 == 0o100100
                yield File(
                    path if material.count == 1 else f"{result.id}/{path}", content, executable
                )


def as_tar(files: Iterator[File], mtime: float) -> Iterator[bytes]:
    for file in files:
        entry = tarfile.TarInfo(file.path)
        entry.size, entry.mtime = len(file.content), int(mtime)
        entry.mode = 0o755 if file.executable else 0o644
        yield from (entry.tobuf(), file.content, bytes(-entry.size % tarfile.BLOCKSIZE))
    yield bytes(2 * tarfile.BLOCKSIZE)

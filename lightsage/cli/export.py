"""Saves an export as a file or a folder. It may have come from a server, so no name is trusted."""

import json
import secrets
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from lightsage.core.errors import LightsageError
from lightsage.core.text import one_line, safe_path

File = tuple[str, bytes, int]
"""Its path, content and mode."""


def save(kind: str, chunks: Iterator[bytes], path: Path) -> None:
    try:
        if (kind == "files" and path.suffix != ".tar") or (
            kind == "atif" and path.suffix != ".jsonl"
        ):
            with tempfile.TemporaryFile() as spool:
                spool.writelines(chunks)
                spool.seek(0)
                _split(kind, spool, path)
        else:
            _write_file(path, chunks)
    except OSError as error:
        message = f"{one_line(str(path), 200)} cannot be written: {error.strerror}."
        raise LightsageError("file", message, "Check the path.") from None


def _split(kind: str, spool: IO[bytes], path: Path) -> None:
    if kind == "files":
        with tarfile.open(fileobj=spool) as tar:
            contents = ((entry, tar.extractfile(entry)) for entry in tar)
            _write_folder(path, ((e.name, file.read(), e.mode) for e, file in contents if file))
    elif path.suffix != ".json":
        _write_folder(path, ((f"{json.loads(line)['session_id']}.json", line, 0) for line in spool))
    else:
        document = spool.readline()
        if spool.read(1):
            remedy = "Name a folder or a .jsonl file, or pass --result-id."
            raise LightsageError("usage", "An ATIF document holds one attempt.", remedy)
        _write_file(path, iter([document]))


def _write_file(path: Path, chunks: Iterator[bytes]) -> None:
    """What was there stays until the new one is whole: it may be the only baseline."""
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            device.writelines(chunks)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".lightsage-{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            file.writelines(chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_folder(folder: Path, files: Iterator[File]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        message = f"{one_line(str(folder), 200)} is not empty."
        raise LightsageError("file_exists", message, "Name a new folder.")
    for name, content, mode in files:
        (path := folder / safe_path(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(path.stat().st_mode | mode & 0o100)

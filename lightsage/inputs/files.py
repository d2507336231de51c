"""Reads the files that a request names."""

import hashlib
import sys
from pathlib import Path

from lightsage.core.errors import LightsageError
from lightsage.models.request import MAX_REQUEST_BYTES, size_in_words

_BOM_BYTES = 3


def read_text(path: Path | None, label: str, limit: int = MAX_REQUEST_BYTES) -> str:
    """With no `path`, standard input."""
    try:
        with path.open("rb") if path else sys.stdin.buffer as file:
            data = file.read(limit + _BOM_BYTES + 1)
        if len(data.removeprefix("\ufeff".encode())) > limit:
            message = f"{label} is over the limit of {size_in_words(limit)}."
            raise LightsageError("limit", message, "Shorten it.")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LightsageError("file", f"{label} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        message = f"{label} cannot be read: {getattr(error, 'strerror', error)}."
        remedy = "Check the path." + (" For text that starts with @, write @@." * (" @" in label))
        raise LightsageError("file", message, remedy) from None


def read_lines(path: Path, label: str) -> str:
    """For a file of lines, where CRLF and CR mean no more than LF."""
    return read_text(path, label).replace("\r\n", "\n").replace("\r", "\n")


def content_mark(path: Path) -> str:
    """Stands for a file on a machine that does not have it."""
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{hashlib.file_digest(file, 'sha256').hexdigest()}"

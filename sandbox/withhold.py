"""Takes files that hold a secret out of a container that is about to become an image."""

from __future__ import annotations

import os
import re
import stat

from . import tree
from .frames import CHUNK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .frames import Frame

    Form = tuple[list[str], str | None]
    """Strings of which a match holds one, line breaks aside, and the pattern that confirms it."""

_NOT_IN_IMAGES = frozenset({"/proc", "/sys", "/dev"})


def withhold(forms: list[Form], reach: int, started_ns: int) -> Iterator[Frame]:
    """Send each new file that holds one of `forms`, and leave it empty."""
    found = []
    for path, info in tree.walk("/", _NOT_IN_IMAGES):
        if info.st_ctime_ns < started_ns or not stat.S_ISREG(info.st_mode):
            continue
        if _holds(path, forms, reach):
            found.append(path)
            yield {"op": "file", "path": path, "mtime": info.st_mtime_ns}, b""
            with tree.open_file(path) as file:
                while chunk := file.read(CHUNK):
                    yield {"op": "new"}, chunk
    for path in found:  # Only now, since two of them may be hard links to one file.
        os.truncate(path, 0)


def _holds(path: str, forms: list[Form], reach: int) -> bool:
    window = b""
    with tree.open_file(path) as file:
        while chunk := file.read(CHUNK):
            window = window[-4 * reach :] + chunk
            unwrapped = window.replace(b"\\n", b"").translate(None, b"\r\n")
            for hints, pattern in forms:
                texts = (window, unwrapped) if pattern else (window,)
                if any(hint.encode() in text for hint in hints for text in texts) and (
                    pattern is None or re.search(pattern, window.decode(errors="replace"))
                ):
                    return True
    return False

"""A Chat Completions stream tells its usage only when asked, in a last chunk with no choices."""

import json
from contextlib import suppress
from typing import Any


def asking_for_usage(request: dict[str, Any]) -> bytes | None:
    """The request's body with that asked for. None if there is nothing to add."""
    options = request.get("stream_options") or {}
    if not request.get("stream") or not isinstance(options, dict) or options.get("include_usage"):
        return None
    return json.dumps(request | {"stream_options": options | {"include_usage": True}}).encode()


class UsageFilter:
    """Takes that chunk out again, since a client that did not ask may read `choices[0]`."""

    def __init__(self) -> None:
        self.rest = bytearray()
        self._dropping = False

    def feed(self, data: bytes) -> bytes:
        self.rest += data
        if b"\n" not in data:
            return b""
        *lines, self.rest = self.rest.split(b"\n")
        kept = []
        for line in lines:
            # The blank line that ends its event goes with it.
            ends_it, self._dropping = self._dropping and not line.strip(), _is_only_usage(line)
            if not (self._dropping or ends_it):
                kept.append(line + b"\n")
        return b"".join(kept)


def _is_only_usage(line: bytearray) -> bool:
    with suppress(ValueError, RecursionError, AttributeError):
        chunk = json.loads(line.removeprefix(b"data:"))
        return bool(chunk.get("usage") and not chunk.get("choices") and not chunk.get("error"))
    return False

"""The wire format of the stream: two lengths, a JSON header, then raw bytes."""

from __future__ import annotations

import struct

# The accelerators by themselves: `json` brings `re` and `enum`, a third of a supervisor's start.
from _json import encode_basestring_ascii, make_encoder, make_scanner
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Header = dict[str, Any]
    Frame = tuple[Header, bytes]

_LENGTHS = struct.Struct(">II")
_HOOKS = {"object_hook": None, "object_pairs_hook": None, "array_hook": None, "strict": True}
_RULES: Any = SimpleNamespace(parse_int=int, parse_float=float, parse_constant=float, **_HOOKS)
_read = make_scanner(_RULES)
_write = make_encoder(None, str, encode_basestring_ascii, None, ":", ",", False, False, True)
CHUNK = 256 * 1024


class FrameError(ValueError):
    """The bytes are not frames."""


def encode(op: str, payload: bytes = b"", /, **fields: object) -> bytes:
    header = "".join(_write({"op": op, **fields}, 0)).encode()
    return _LENGTHS.pack(len(header), len(payload)) + header + payload


class Decoder:
    """Turns reads of any size back into frames of at most `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        buffer = self._buffer
        buffer += data
        frames = []
        while len(buffer) >= _LENGTHS.size:
            header_size, payload_size = _LENGTHS.unpack_from(buffer)
            if header_size + payload_size > self._limit:
                raise FrameError(f"a frame is over {self._limit} bytes")
            middle = _LENGTHS.size + header_size
            end = middle + payload_size
            if len(buffer) < end:
                break
            frames.append((_header(buffer[_LENGTHS.size : middle]), bytes(buffer[middle:end])))
            del buffer[:end]
        return frames


def _header(data: bytearray) -> Header:
    try:
        header, end = _read(text := data.decode(), 0)
    except (ValueError, StopIteration, RecursionError):
        raise FrameError("a frame's header is not JSON") from None
    if end < len(text) or not isinstance(header, dict) or not isinstance(header.get("op"), str):
        raise FrameError("a frame names no operation")
    return header

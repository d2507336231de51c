"""Ways out of a sandbox over its stream: a forwarded port, and a proxy to the allowed hosts."""

import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase

from lightsage.core.pipe import Pipe

_CONNECT_SECONDS = 30
_MAX_HEAD = 64 * 2**10
_TARGET = re.compile(
    rb"(?P<method>[A-Z]+) (?P<scheme>http://)?(?P<host>[\w.-]{1,253})(?::(?P<port>\d{1,5}))?"
    rb"(?P<path>[/?]\S*)? (?P<version>HTTP/1\.[01])\r\n"
)
_PER_HOP = re.compile(rb"(?im)^(?:proxy-[\w-]+|connection|keep-alive):.*\r\n")


Connect = Callable[[str, int], socket.socket]
"""Raises PermissionError for an address that is out of bounds."""


def anywhere(host: str, port: int) -> socket.socket:
    return socket.create_connection((host, port), _CONNECT_SECONDS)


def forward(port: int, pipe: Pipe) -> None:
    with suppress(OSError), anywhere("localhost", port) as far:
        _splice(pipe, far)


def is_allowed(host: str, port: int, allowed: list[str]) -> bool:
    """An entry is a host or `*.domain`, with or without a port."""
    name = host.lower().rstrip(".")
    entries = (entry.partition(":") for entry in allowed)
    return any(fnmatchcase(name, own) and only in ("", str(port)) for own, _, only in entries)


def proxy(
    allowed: list[str], refused: Callable[[str], None], pipe: Pipe, connect: Connect = anywhere
) -> None:
    """The name is looked up here, so the sandbox cannot give an allowed one another address."""
    head = b""
    while b"\r\n\r\n" not in head and len(head) < _MAX_HEAD and (data := pipe.receive()):
        head += data
    head, _, rest = head.partition(b"\r\n\r\n")
    with suppress(OSError):
        if not (target := _TARGET.match(head + b"\r\n")):
            return _answer(pipe, "400 Bad Request", "This proxy takes CONNECT and http:// URLs.")
        host, port = target["host"].decode(), int(target["port"] or 80)
        try:
            if not is_allowed(host, port, allowed):
                raise PermissionError
            far = connect(host, port)
        except PermissionError:
            refused(f"{host}:{port}")
            return _answer(pipe, "403 Forbidden", f"{host} is not an allowed host in this sandbox.")
        except OSError, UnicodeError, OverflowError:
            return _answer(pipe, "502 Bad Gateway", f"{host}:{port} could not be reached.")
        with far:
            if target["method"] == b"CONNECT":
                pipe.send(b"HTTP/1.1 200 OK\r\n\r\n")
            else:  # One request a connection, since the next may be for another host.
                path = b"/" + (target["path"] or b"").removeprefix(b"/")
                headers = _PER_HOP.sub(b"", (head + b"\r\n")[target.end() :])
                line = b" ".join((target["method"], path, target["version"]))
                rest = line + b"\r\n" + headers + b"Connection: close\r\n\r\n" + rest
            far.sendall(rest)
            return _splice(pipe, far)


def _answer(pipe: Pipe, status: str, text: str) -> None:
    head = f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {len(text) + 1}\r\n\r\n"
    pipe.send(f"{head}{text}\n".encode())


def _splice(pipe: Pipe, far: socket.socket) -> None:
    def outward() -> None:
        with suppress(OSError):
            while data := pipe.receive():
                far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    far.settimeout(None)
    far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=outward, daemon=True).start()
    while data := far.recv(2**16):
        pipe.send(data)

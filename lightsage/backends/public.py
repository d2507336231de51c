"""Connections on behalf of remote users, who may reach only public addresses."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from lightsage.backends.tunnels import Connect, anywhere, is_allowed, proxy

# Addresses that stand for an IPv4 one, which is in their last four bytes.
_CARRIERS = [ip_network("::/96"), ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")]


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv4Address):
        return address
    if any(address in carrier for carrier in _CARRIERS) and not address.is_loopback:
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address


def may_reach(text: str, exceptions: list[str]) -> bool:
    address = _unwrapped(ip_address(text.partition("%")[0]))
    for exception in exceptions:
        with suppress(ValueError):
            if address in ip_network(exception, strict=False):
                return True
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not address.is_multicast and not site_local


def public_only(exceptions: list[str]) -> Connect:
    """An exception is a host, HOST:PORT or a network. It connects to the address it checked."""

    def connect(host: str, port: int) -> socket.socket:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if not is_allowed(host, port, exceptions):
            addresses = [address for address in addresses if may_reach(address, exceptions)]
        if not addresses:
            raise PermissionError
        for address in addresses[:-1]:
            with suppress(OSError):
                return anywhere(address, port)
        return anywhere(addresses[-1], port)

    return connect


class _SocketPipe:
    closed = False

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def receive(self) -> bytes:
        with suppress(OSError):
            return self._connection.recv(2**16)
        return b""

    def send(self, data: bytes) -> None:
        self._connection.sendall(data)


@contextmanager
def local_proxy(connect: Connect, refused: Callable[[str], None]) -> Iterator[str]:
    """For a program of this machine. Its redirects and second lookups are checked too."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            proxy(["*"], refused, _SocketPipe(self.request), connect)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()

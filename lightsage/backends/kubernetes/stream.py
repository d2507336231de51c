"""The supervisor's stream, over an exec. The main process's stdout would go to disk."""

import select
import threading
import time
from collections.abc import Callable

from websocket import ABNF, WebSocket, WebSocketException

from lightsage.backends.kubernetes import pods
from lightsage.backends.kubernetes.watch import Seen
from lightsage.core.errors import SandboxLostError
from lightsage.sandbox.frames import CHUNK, encode

_STDIN, _STDOUT, _STATUS = b"\0", 1, 3
_SILENT_SECONDS = 120
# A node reports an ending a second or two after the stream shows it.
_REPORT_SECONDS = 6


class PodStream:
    def __init__(self, socket: WebSocket, seen: Seen, delete: Callable[[bool], None]) -> None:
        """`delete` is told whether the pod's processes have ended."""
        self.seen = seen
        self._socket = socket
        self._delete = delete
        socket.settimeout(_SILENT_SECONDS)
        self._pending = getattr(socket.sock, "pending", int)
        self._poller = select.poll()
        self._poller.register(socket.fileno(), select.POLLIN)
        # A TLS socket cannot be read and written at once.
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        self._ended = self._broken = False

    def read(self, timeout: float) -> bytes | None:
        if self._ended or self._broken:
            return None
        if not self._pending() and not self._poller.poll(timeout * 1000):
            # A node that has died closes nothing.
            return None if self.seen.pod and pods.is_taken_away(self.seen.pod) else b""
        try:
            with self._lock:
                kind, data = self._socket.recv_data(control_frame=True)
        except OSError, WebSocketException:
            kind, data = ABNF.OPCODE_CLOSE, b""
        self._broken = kind == ABNF.OPCODE_CLOSE
        channel = data[0] if kind == ABNF.OPCODE_BINARY and len(data) > 1 else None
        self._ended = channel == _STATUS
        return None if self._ended or self._broken else bytes(data[1:]) * (channel == _STDOUT)

    def write(self, data: bytes) -> None:
        try:
            with self._writing:
                for start in range(0, len(data), CHUNK):
                    with self._lock:
                        if not self._broken:
                            self._socket.send_bytes(_STDIN + data[start : start + CHUNK])
        except OSError, WebSocketException:
            self._broken = True

    def fate(self) -> SandboxLostError:
        where = "at the API server or the node"
        if self._ended:
            where = "at the node, or because root killed its process in the sandbox"
        self._ended, self._broken = False, True  # The pod may have outlived its connection.
        deadline = time.monotonic() + _REPORT_SECONDS
        while not (cause := self.seen.pod and pods.death(self.seen.pod)):
            if time.monotonic() > deadline:
                message = f"The connection to the sandbox's pod dropped, {where}."
                return SandboxLostError("stream_dropped", message)
            self.seen.wait(0.2)
        return cause

    def close(self) -> None:
        if not self._ended:  # Or it would start its cleanup, which the runner does elsewhere.
            self.write(encode("quit"))
        with self._lock:
            self._broken = True
            self._socket.shutdown()
        self._delete(self._ended)

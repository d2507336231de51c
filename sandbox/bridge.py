"""Run by an exec. It hands its stdin and stdout to the pod's supervisor."""

import _socket
import os
import struct
import time

from . import RENDEZVOUS, signal


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP))
    for _ in range(3000):
        connection = _socket.socket(_socket.AF_UNIX)
        if not connection.connect_ex(RENDEZVOUS):
            break
        time.sleep(0.01)
    os.write(1, b"!")  # The runner waits for this, since an exec may fail after it was accepted.
    connection.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("ii", 0, 1))])
    for fd in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), fd)
    # An exec's streams end with its process. As a shell, it is spared by `pkill -9 -f python`.
    os.execv("/bin/sh", ["sh", "-c", "while :; do kill -STOP $$; done"])

"""A pod's main process. Its stdout goes to the node's disk, so its stream comes from `bridge`."""

import _socket
import os
import select
import sys
import time

from . import RENDEZVOUS, signal
from .supervisor import STOP_SIGNALS, become_first_process, serve


def main() -> None:
    become_first_process()
    listener = _socket.socket(_socket.AF_UNIX)
    listener.bind(RENDEZVOUS)
    listener.listen(1)
    deadline = time.monotonic() + float(sys.argv[1])
    while not select.select([listener], [], [], 0.2)[0]:
        if signal.sigtimedwait(STOP_SIGNALS, 0) or time.monotonic() > deadline:
            sys.exit("No runner came.")
    connection = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    listener.close()  # Before any command runs, so there is no second way in.
    ((_, _, data),) = connection.recvmsg(1, _socket.CMSG_SPACE(8))[1]
    connection.close()
    for number, fd in enumerate(memoryview(data).cast("i")):
        os.dup2(fd, number)
        os.close(fd)
    serve()

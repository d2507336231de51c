"""Shows whether one pod reaches another: `listen ADDRESS` in one, `call ADDRESS` in the other."""

import os
import socket
import sys

_PORT = 8750
_BLOCKED = 10


def main() -> None:
    verb, address = sys.argv[1:]
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as own:
        if verb == "call":
            own.settimeout(1)
            sys.exit(_BLOCKED if own.connect_ex((address.encode(), _PORT)) else 0)
        own.bind((address.encode(), _PORT))
        own.listen()
        if os.fork() == 0:
            while True:
                own.accept()[0].close()

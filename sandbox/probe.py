"""Shows whether one pod reaches another: `listen ADDRESS` in one, `call ADDRESS` in the other."""

import os
import socket
import sys

_PORT = 8750
_BLOCKED = 10


def main() -> None:
    verb, address = sys.argv[1:]
    family, place = socket.AF_INET6 if ":" in address else socket.AF_INET, (address.encode(), _PORT)
    if verb == "call":
        # Twice, since one lost packet also looks like a policy.
        sys.exit(0 if _reaches(family, place) or _reaches(family, place) else _BLOCKED)
    with socket.socket(family) as own:
        own.bind(place)
        own.listen()
        if os.fork() == 0:
            while True:
                own.accept()[0].close()


def _reaches(family: int, place: tuple[bytes, int]) -> bool:
    with socket.socket(family) as own:
        own.settimeout(0.5)
        return own.connect_ex(place) == 0

"""One connection out of a sandbox, as the code that serves it sees it."""

from typing import Protocol


class Pipe(Protocol):
    @property
    def closed(self) -> bool: ...

    def receive(self) -> bytes:
        """Empty once it is closed."""

    def send(self, data: bytes) -> None:
        """Raises ConnectionError once it is closed."""

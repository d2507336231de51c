"""Whether a run's runner lives. The kernel drops its lock when it dies, and not when it sleeps."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class RunLock:
    def __init__(self, home: Path, run_id: str) -> None:
        self._path = home / "locks" / run_id

    def acquire(self) -> int:
        """It is held until each process that has this descriptor closes it or ends."""
        self._path.parent.mkdir(exist_ok=True)
        descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return descriptor

    @contextmanager
    def held(self) -> Iterator[None]:
        descriptor = self.acquire()
        try:
            yield
        finally:
            self.discard()
            os.close(descriptor)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def is_held(self) -> bool:
        try:
            with self._path.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

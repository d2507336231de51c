"""Whether a run's runner lives. The kernel drops its lock when it dies, and not when it sleeps."""

import fcntl
from pathlib import Path


class RunLock:
    def __init__(self, home: Path, run_id: str) -> None:
        self._path = home / "locks" / run_id

    def acquire(self) -> None:
        self._path.parent.mkdir(exist_ok=True)
        self._file = self._path.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def release(self) -> None:
        self.discard()
        self._file.close()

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

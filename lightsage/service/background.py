"""Starts a run's own process, which outlives the terminal."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from lightsage.core.settings import Settings


def log_path(settings: Settings, run_id: str) -> Path:
    return settings.home / "logs" / f"{run_id}.log"


def spawn(module: str, settings: Settings, run_id: str, lock: int, work: object) -> None:
    """The child shares the run's lock, and gets its `work`, with the secrets, through a pipe."""
    log = log_path(settings, run_id)
    log.parent.mkdir(exist_ok=True)
    with log.open("ab") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", module, run_id],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[lock],
            start_new_session=True,
        )
    assert child.stdin
    with child.stdin:
        pickle.dump(work, child.stdin)
    os.close(lock)


def close_log(settings: Settings, run_id: str, error: Exception | None) -> None:
    if error:
        print(error, file=sys.stderr)
    elif (log := log_path(settings, run_id)).exists() and not log.stat().st_size:
        log.unlink()

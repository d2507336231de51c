"""A run's worker in a process of its own, which outlives the terminal."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.inputs.faults import Faults
from lightsage.models.result import Failure
from lightsage.runner.plan import make_plan
from lightsage.runner.sandbox_worker import start_worker
from lightsage.runner.worker import Job
from lightsage.service.launch import Ready
from lightsage.store import Store


def log_path(settings: Settings, run_id: str) -> Path:
    return settings.home / "logs" / f"{run_id}.log"


def detach(ready: Ready, job: Job) -> None:
    """The child shares the run's lock, and gets the secrets through a pipe."""
    log = log_path(ready.plan.settings, job.run_id)
    log.parent.mkdir(exist_ok=True)
    with log.open("ab") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, job.run_id],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[job.lock],
            start_new_session=True,
        )
    assert child.stdin
    with child.stdin:
        pickle.dump((job, ready.launch), child.stdin)
    os.close(job.lock)


def main() -> None:
    job, launch = pickle.load(sys.stdin.buffer)
    settings = Settings()
    store = Store(settings)
    try:
        worker = start_worker(job, make_plan(launch, settings, Faults()), store)
    except LightsageError as error:  # The machine has changed since the plan was checked.
        failure = Failure(phase="runner", code=error.code, message=str(error))
        store.lifecycle.finish(job.run_id, "cancelled", failure)
        return
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: worker.cancel())
    worker.wait()
    if worker.store_error:
        print(worker.store_error, file=sys.stderr)
    elif not (log := log_path(settings, job.run_id)).stat().st_size:
        log.unlink()


if __name__ == "__main__":
    main()

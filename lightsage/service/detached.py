"""A run's worker in a process of its own, which outlives the terminal."""

import pickle
import signal
import sys

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.inputs.faults import Faults
from lightsage.models.result import Failure
from lightsage.runner.plan import make_plan
from lightsage.runner.sandbox_worker import start_worker
from lightsage.runner.worker import Job
from lightsage.service.background import close_log, spawn
from lightsage.service.launch import Ready
from lightsage.store import Store


def detach(ready: Ready, job: Job) -> None:
    spawn(__name__, ready.plan.settings, job.run_id, job.lock, (job, ready.launch))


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
    close_log(settings, job.run_id, worker.store_error)


if __name__ == "__main__":
    main()

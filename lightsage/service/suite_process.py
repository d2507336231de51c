"""Carries out one suite run where there is no server."""

import hashlib
import pickle
import sys
import threading

from lightsage.core.settings import Settings
from lightsage.runner.duty import FLUSH_SECONDS
from lightsage.runner.suite_job import SuiteJob
from lightsage.service.background import close_log
from lightsage.store.liveness import RunLock
from lightsage.suites.order import Order


def main() -> None:
    run_id, order = sys.argv[1], Order.from_json(pickle.load(sys.stdin.buffer))
    settings = Settings()
    job, has_turn = SuiteJob(run_id, settings), threading.Event()

    def work() -> None:
        # An application takes one run at a time, as it does from a server's queue.
        RunLock(settings.home, hashlib.sha256(order.target.id.encode()).hexdigest()).acquire()
        has_turn.set()
        job.run(lambda: job.accept(order))

    (thread := threading.Thread(target=work, daemon=True)).start()
    while thread.is_alive() and (not job.watch() or has_turn.is_set()):
        job.flush()
        thread.join(2 * FLUSH_SECONDS)
    RunLock(settings.home, run_id).discard()
    close_log(settings, run_id, job.store_error)


if __name__ == "__main__":
    main()

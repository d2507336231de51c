"""A suite's run, as a queue's worker sees it: one claim, which takes one slot."""

import threading
from collections.abc import Callable

from lightsage.core.settings import Settings
from lightsage.runner.suite_job import SuiteJob
from lightsage.store.queue import Claim, Queue
from lightsage.store.vault import Vault
from lightsage.suites.order import Order


class SuiteShift(SuiteJob):
    unfit = has_left = is_busy = False
    takes_no_more = True

    def __init__(self, run_id: str, settings: Settings, queue: Queue) -> None:
        super().__init__(run_id, settings)
        self._queue = queue

    def start(self, claim: Claim, changed: Callable[[bool], None]) -> None:
        self.is_busy = True
        threading.Thread(target=self._work, args=(changed,), daemon=True).start()

    def _work(self, changed: Callable[[bool], None]) -> None:
        try:
            self.run(self._read_order)
        finally:
            self.is_busy = False
            changed(True)

    def _read_order(self) -> Order:
        sealed = self._queue.launch(self.run_id)
        return Order.from_json(Vault(self._settings).open_json(sealed, f"the run {self.run_id}"))

    def is_over(self, *, draining: bool) -> bool:
        self.watch()
        return not self.is_busy

    def close(self) -> None:
        with self._stopping_on_error():
            self._queue.leave(self.run_id)
            self.has_left = True

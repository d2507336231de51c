"""A suite's run, as a queue's worker sees it: one claim, which takes one slot."""

import threading
from collections.abc import Callable

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.runner.suite_job import SuiteJob
from lightsage.store.queue import Claim, Queue
from lightsage.store.vault import Vault
from lightsage.suites.order import Order


class SuiteShift(SuiteJob):
    has_left = is_busy = False
    takes_no_more = True

    def __init__(self, run_id: str, settings: Settings, queue: Queue) -> None:
        super().__init__(run_id, settings)
        self._queue = queue

    def start(self, claim: Claim, changed: Callable[[bool], None]) -> None:
        self.is_busy = True
        threading.Thread(target=self._work, args=(changed,), daemon=True).start()

    def _work(self, changed: Callable[[bool], None]) -> None:
        try:
            self.run(self._prepare)
        finally:
            self.is_busy = False
            changed(True)

    def _prepare(self) -> None:
        sealed, vault = self._queue.launch(self.run_id), Vault(self._settings)
        try:
            self.accept(Order.from_json(vault.open_json(sealed, f"the run {self.run_id}")))
        except LightsageError as error:
            if not self._queue.colleagues():
                raise
            self.note(f"A worker cannot take this run: {self._masker.text(error.message)}")
            self._journal.flush()
            self._queue.put_back(self.run_id)
            self.unfit = True

    def is_over(self, *, draining: bool) -> bool:
        self.watch()
        return not self.is_busy

    def close(self) -> None:
        with self._stopping_on_error():
            self._queue.leave(self.run_id)
            self.has_left = True

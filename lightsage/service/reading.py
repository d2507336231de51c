"""Reading runs back."""

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.models.base import Page
from lightsage.models.event import TracePage
from lightsage.models.result import Result
from lightsage.models.run import Group, Run, RunFilter, RunOverview
from lightsage.models.statistics import Comparison
from lightsage.service import scores
from lightsage.store import Store


class Reader:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings.home)
        self.store.lifecycle.active()  # A dead runner's run is ended here.

    def runs(self, wanted: RunFilter, offset: int, limit: int) -> Page[RunOverview]:
        return self.store.runs.page(wanted, offset, limit)

    def cancel(self, run_id: str | None) -> str:
        """Its runner sees the request, runs cleanup and ends the run."""
        run_id = self.resolve(run_id)
        self.store.lifecycle.request_cancel(run_id)
        return run_id

    def run(self, run_id: str | None, offset: int, limit: int) -> Run:
        run = self.store.runs.get(self.resolve(run_id), offset, limit)
        run.statistics = scores.statistics(self.store, run)
        if run.baseline_id and run.completed_at:
            run.comparison = scores.against(self.store, run.id, self.store.sums.baseline(run.id))
        return run

    def compare(self, run_id: str | None, baseline: str) -> Comparison:
        run = self.store.runs.get(self.resolve(run_id), 0, 0)
        found = scores.find_baseline(self.store, baseline, run.eval_id, but=run.id)
        return scores.against(self.store, run.id, found)

    def troubles(self, run_id: str) -> list[Group]:
        return self.store.sums.troubles(run_id)

    def result(self, run_id: str | None, result_id: str) -> Result:
        return self.store.attempts.get(result_id, run_id and self.resolve(run_id))

    def trace(self, run_id: str | None, result_id: str | None, after: int, limit: int) -> TracePage:
        if result_id:
            self.result(run_id, result_id)
        else:
            run_id = self.resolve(run_id)
        return self.store.feed.trace(run_id, result_id, after, limit)

    def resolve(self, run_id: str | None) -> str:
        if not run_id:
            remedy = "Pass --run-id ID, or --run-id latest."
            raise LightsageError("invalid_input", "No run is named.", remedy)
        return self.store.runs.resolve(run_id)

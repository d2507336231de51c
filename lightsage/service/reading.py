"""Reading runs back."""

import time
from contextlib import suppress
from typing import Any

from lightsage.core.errors import LightsageError, StoreError
from lightsage.core.ids import ANY_RUN
from lightsage.core.settings import Settings
from lightsage.judging.grade import spokesman
from lightsage.models.analysis import Analysis, Findings, Gist
from lightsage.models.base import Page
from lightsage.models.event import Activity, FeedPage, TracePage
from lightsage.models.result import Result
from lightsage.models.run import Group, Run, RunFilter, RunOverview
from lightsage.models.statistics import Comparison
from lightsage.service import scores
from lightsage.store import Store

_WORTH_KEEPING = 1000
_LIVENESS_SECONDS = 1


def gist(result: Result) -> dict[str, Any]:
    lead = spokesman(result.grader_results)
    analysis = Analysis(
        verdict=None if result.passed is None else "PASS" if result.passed else "FAIL",
        outcome=lead.outcome if lead else None,
        bottleneck=lead.bottleneck if lead else None,
    )
    place = {name: getattr(result, name) for name in ("agent", "prompt_index", "repeat_index")}
    return place | {"result_id": result.id, "analysis": analysis}


def refuse_for_suite(run: RunOverview) -> None:
    if run.is_suite:
        message = f"{run.id} is a suite's run, which is never run or graded again."
        raise LightsageError("invalid_input", message, "Use `lightsage studio evals runs start`.")


class Reader:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings)
        self._looked = time.monotonic()
        if not settings.remote:  # A server does this once a second.
            self.store.lifecycle.end_orphans()

    def runs(self, wanted: RunFilter, offset: int, limit: int) -> Page[RunOverview]:
        return self.store.runs.page(wanted, offset, limit)

    def cancel(self, run_id: str | None) -> str:
        """Its runner sees the request, runs cleanup and ends the run."""
        run_id = self.resolve(run_id)
        self.store.lifecycle.request_cancel(run_id)
        return run_id

    def run(self, run_id: str | None, offset: int, limit: int) -> Run:
        run = self.store.runs.get(self.resolve(run_id), offset, limit)
        run.analysis = [Gist(**gist(result)) for result in run.results]
        if not run.statistics:
            run.statistics = scores.statistics(self.store, run)
            if run.baseline_id and run.completed_at:
                baseline = self.store.sums.baseline(run.id)
                run.comparison = scores.against(self.store, run.id, baseline)
            self.keep(run)
        return run

    def keep(self, run: Run, findings: Findings | None = None) -> None:
        if run.completed_at and run.attempt_count > _WORTH_KEEPING:
            with suppress(StoreError):
                self.store.sums.keep(run, findings)

    def compare(self, run_id: str | None, baseline: str) -> Comparison:
        run = self.store.runs.get(self.resolve(run_id), 0, 0)
        found = scores.find_baseline(self.store, baseline, run.eval_id, but=run.id)
        return scores.against(self.store, run.id, found)

    def troubles(self, run_id: str) -> list[Group]:
        return self.store.sums.troubles(self.resolve(run_id))

    def result(self, run_id: str | None, result_id: str) -> Result:
        return self.store.attempts.get(
            result_id, None if run_id in (None, ANY_RUN) else self.resolve(run_id)
        )

    def trace(self, run_id: str | None, result_id: str | None, after: int, limit: int) -> TracePage:
        if result_id:
            result_id = self.result(run_id, result_id).id
        else:
            run_id = self.resolve(run_id)
        return self.store.feed.trace(run_id, result_id, after, limit)

    def activity(self, after: int | None) -> Activity:
        feed = self.store.feed
        last = feed.last_id()
        started = {} if after is None else feed.started_after(after)
        active = self.store.lifecycle.active() if after is None else []
        return Activity(active=active, started=started, last_id=max([last, *started.values()]))

    def events(self, run_id: str, after: int, *, brief: bool) -> FeedPage:
        if time.monotonic() - self._looked > _LIVENESS_SECONDS:
            self._looked = time.monotonic()
            self.store.lifecycle.end_orphans()
        return self.store.feed.after(run_id, after, brief=brief)

    def resolve(self, run_id: str | None) -> str:
        if not run_id or run_id == ANY_RUN:
            remedy = "Pass --run-id ID, or --run-id latest."
            raise LightsageError("invalid_input", "No run is named.", remedy)
        return self.store.runs.resolve(run_id)

"""The follower, at moments that a real monitor meets only by chance."""

import os

from lightsage.models.request import EvalSpec
from lightsage.models.result import CANCELLED
from lightsage.service.api import Api
from lightsage.service.monitor import Follower
from lightsage.store import Store
from lightsage.store.runs import RunRecord


def test_run_resumed_while_the_reader_was_busy_repeats_and_changes_no_event(store_settings):
    store = Store(store_settings)
    spec = EvalSpec(name="n", prompts=["p"], agent=["a"]).model_dump(mode="json")
    os.close(store.lifecycle.create("run_1", RunRecord(spec), "eval_1"))
    follower = Follower(Api(store_settings), brief=False)
    store.attempts.claim("run_1")
    follower.watch_all()  # It finds the runner dead.
    follower.follow("run_1", 0)
    before = store.feed.after("run_1", 0, brief=False).events
    os.close(store.lifecycle.reopen("run_1", ["interrupted"], None))
    store.lifecycle.finish("run_1", "cancelled", CANCELLED)

    events = list(follower.poll())
    assert [event.type for event in events] == ["run_started", "result", "run_ended"] * 2
    assert (events[:3], follower.newcomers()) == (before, {})
    assert follower.endings["run_1"].status == "cancelled"

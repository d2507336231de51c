"""The queue and its leases, on both databases."""

import time
from dataclasses import replace

import pytest
from sqlalchemy import event, text

from lightsage.core.errors import LeaseLostError, OutageError
from lightsage.core.settings import Settings
from lightsage.models.event import Event
from lightsage.models.request import EvalSpec
from lightsage.runner.fleet import watch_leases
from lightsage.store import Store
from lightsage.store.journal import Journal
from lightsage.store.leases import LeaseWatch
from lightsage.store.lifecycle import Ticket
from lightsage.store.queue import Queue
from lightsage.store.runs import RunRecord


def enqueue(settings, run_id, runs, concurrency=9, project="default"):
    spec = EvalSpec(name="n", prompts=["p\0"], agent=["a"], runs=runs).model_dump(mode="json")
    lifecycle = Store(settings.for_project(project)).lifecycle
    lifecycle.create(run_id, RunRecord(spec), "eval_1", ticket=Ticket("sealed", concurrency))


def worker(settings, name, lease=30):
    store = Store(replace(settings, shared={}))
    (queue := Queue(store.database, name)).join(4, lease)
    return queue, store


def test_small_run_does_not_wait_behind_a_large_one(store_settings):
    queue, _ = worker(store_settings, "w")
    enqueue(store_settings, "large", 50)
    queue.release(queue.claim(()).run_id, None)
    enqueue(store_settings, "small", 2)

    assert [queue.claim(()).run_id for _ in range(5)] == ["small", "large"] * 2 + ["large"]


def test_limits_of_a_run_and_of_a_project_hold_over_all_workers(store_settings):
    queues = [worker(store_settings, name)[0] for name in "ab"]
    Store(store_settings).projects.limit("capped", {"max_concurrency": 3})
    enqueue(store_settings, "free", 9, concurrency=2)
    for run_id in ("one", "two"):
        enqueue(store_settings, run_id, 9, project="capped")
    claims = [claim for _ in range(9) for queue in queues if (claim := queue.claim(()))]

    assert sorted(claim.project for claim in claims) == ["capped"] * 3 + ["default"] * 2


def test_worker_that_lost_its_lease_can_write_nothing(store_settings):
    store, (silent, its_store), (other, _) = (
        Store(store_settings),
        worker(store_settings, "silent", 0),
        worker(store_settings, "other"),
    )
    enqueue(store_settings, "run", 3)
    (_, begun), (_, captured) = silent.claim(()).attempt, silent.claim(()).attempt
    journal, captured.captured, captured.failure_reasons = (
        Journal(its_store.database, "run"),
        True,
        ["\0"],
    )
    its_store.evidence.add(journal, captured.id, [], captured)
    watch = LeaseWatch(store.database)
    watch.look()
    time.sleep(0.01)

    assert watch.look() == ["silent"]
    begun.status, begun.passed = "completed", True
    for write in (silent.beat, lambda: its_store.evidence.add(journal, begun.id, [], begun)):
        with pytest.raises(LeaseLostError):
            write()
    assert [r.status for r in store.runs.get("run", 0, 9).results] == [
        "interrupted",
        "running",
        "queued",
    ]
    taken = other.claim(())
    assert (taken.result_id, taken.attempt) == (captured.id, None)  # It needs only its judge.


def test_cancelled_run_ends_at_once_if_no_worker_has_it_and_drops_its_secrets(store_settings):
    store = Store(store_settings)
    enqueue(store_settings, "run", 2)
    store.lifecycle.request_cancel("run")

    assert store.runs.get("run", 0, 0).progress.cancelled == 2
    with store.database.read() as connection:
        assert connection.scalar(text("SELECT count(*) FROM tickets")) == 0


@pytest.mark.parametrize("committed", [False, True])
def test_connection_lost_at_a_commit_neither_loses_nor_doubles(postgres, tmp_path, committed):
    settings = Settings(
        {"LIGHTSAGE_HOME": str(tmp_path), "LIGHTSAGE_DATABASE_URL": postgres.new_database()}
    )
    enqueue(settings, "run", 1)
    store = Store(settings)

    @event.listens_for(store.database._engine, "commit", once=True)
    def cut(connection):
        raw = connection.connection.dbapi_connection
        raw.commit() if committed else None
        raw.close()

    journal = Journal(store.database, "run")
    journal.note(None, [Event(type="step", message="once")])
    journal.flush()

    assert [e.type for e in store.feed.after("run", 0, brief=False).events] == [
        "run_started",
        "step",
    ]


def test_attempts_that_ran_while_the_shared_state_was_being_cleared_are_not_scored(store_settings):
    (host, _), (other, store) = worker(store_settings, "host"), worker(store_settings, "other")
    enqueue(store_settings, "run", 3)
    host.claim(())
    host.host("run")
    _, result = other.claim(()).attempt
    journal, result.status, result.passed = Journal(store.database, "run"), "completed", False
    journal.note(result.id, [Event(type="phase", message="check")])
    store.evidence.add(journal, result.id, [], result)
    host.resign()

    assert (other.standing("run").host_lost, other.claim(())) == (True, None)
    other.leave("run")
    assert store.runs.get("run", 0, 0).progress.interrupted == 3


def test_worker_that_froze_in_the_middle_of_a_statement_loses_its_turn(postgres, tmp_path):
    url = postgres.new_database()
    settings = Settings({"LIGHTSAGE_HOME": str(tmp_path), "LIGHTSAGE_DATABASE_URL": url})
    _, frozen = worker(settings, "frozen", 0)
    watch = LeaseWatch(Store(settings).database)
    watch.look()

    with pytest.raises(OutageError), frozen.database.write() as connection:
        connection.execute(text("SET idle_in_transaction_session_timeout = 0"))
        assert watch.look() == ["frozen"]
        connection.execute(text("SELECT 1"))


def test_watching_leases_outlasts_a_fault_of_our_own(store_settings, capsys):
    worker(store_settings, "silent", 0)
    watch = LeaseWatch(database := Store(store_settings).database)
    watch_leases(watch)
    database.evict = lambda _: 1 / 0
    watch_leases(watch)
    del database.evict
    for _ in range(2):
        watch_leases(watch)

    logged = capsys.readouterr().err
    assert "ZeroDivisionError" in logged
    assert "worker_given_up" in logged

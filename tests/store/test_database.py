import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData

from lightsage.core.errors import StoreError
from lightsage.core.settings import Settings
from lightsage.models.request import EvalSpec
from lightsage.models.result import CANCELLED
from lightsage.models.verdict import NewLabel
from lightsage.service.api import Api
from lightsage.store import Store
from lightsage.store.database import upgrade
from lightsage.store.journal import Journal
from lightsage.store.runs import RunRecord
from lightsage.store.tables import REVISION, metadata


def store_in(home):
    return Store(Settings({"LIGHTSAGE_HOME": str(home)}))


def test_migrations_build_the_schema_that_the_code_expects(store_settings):
    with Store(store_settings).database.write() as connection:
        metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        upgrade(connection, "the store")
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISION


def test_store_of_the_first_release_opens_whole(store_settings):
    store = Store(store_settings)
    create_run(store, runs=3)
    key, before = store.access.create_key("p", "n", ["eval:run"]), store.runs.get("run_1", 0, 9)
    with store.database.write() as connection:
        old = MetaData()
        kept = {
            t.name: connection.execute(t.select()).mappings().all() for t in metadata.sorted_tables
        }
        metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        upgrade(connection, "the store", "0001")
        old.reflect(connection, only=lambda name, _: name in kept)
        for table in old.sorted_tables:
            for row in kept[table.name]:
                known = {c.name: row[c.name] for c in table.c if row[c.name] is not None}
                connection.execute(table.insert(), known)
    opened = Store(Settings(store_settings.environ))

    assert (opened.runs.get("run_1", 0, 9), opened.suite_runs.history()) == (before, [])
    assert opened.access.by_key(key.key).model_dump() == key.model_dump(exclude={"key"})
    opened.database.close()


def test_store_is_private(tmp_path):
    path = store_in(tmp_path / "new").database.path

    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)


def test_processes_may_open_a_new_store_at_once(store_settings):
    command = [sys.executable, "-m", "lightsage", "eval-runs", "list"]
    env = store_settings.environ
    processes = [subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) for _ in range(6)]

    assert [process.wait() for process in processes] == [0] * 6


def test_store_of_a_newer_release_is_left_alone(tmp_path):
    path = store_in(tmp_path).database.path
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(StoreError, match="newer Lightsage"):
        store_in(tmp_path)


def test_damaged_store_is_named_and_kept(tmp_path):
    (tmp_path / "lightsage.db").write_text("not a database " * 99)

    with pytest.raises(StoreError, match="file is not a database"):
        store_in(tmp_path)
    assert (tmp_path / "lightsage.db").read_text().startswith("not a database")


def create_run(store, runs=1):
    spec = EvalSpec(name="n", prompts=["p"], agent=["a"], runs=runs).model_dump(mode="json")
    os.close(store.lifecycle.create("run_1", RunRecord(spec), "eval_1"))


def test_late_result_does_not_reopen_an_ended_run(store_settings):
    create_run(store := Store(store_settings))
    _, result = store.attempts.claim("run_1")
    store.lifecycle.finish("run_1", "cancelled", CANCELLED)
    result.status, result.passed = "completed", True
    store.evidence.add(Journal(store.database, "run_1"), result.id, [], result)

    assert store.attempts.get(result.id, "run_1").status == "cancelled"


def test_results_page_past_a_thousand(store_settings):
    create_run(store := Store(store_settings), runs=1001)
    first, rest = store.runs.get("run_1", 0, 1000), store.runs.get("run_1", 1000, 1000)

    assert (first.results_truncated, rest.results_truncated) == (True, False)
    assert [r.repeat_index for r in first.results + rest.results] == list(range(1001))


def test_deleting_a_run_gives_its_space_back(tmp_path):
    create_run(store := store_in(tmp_path))
    _, result = store.attempts.claim("run_1")
    store.evidence.add(Journal(store.database, "run_1"), result.id, [(1, 0, bytes(2**24))], None)
    store.lifecycle.active()
    store.lifecycle.delete("run_1")

    assert sum(path.stat().st_size for path in tmp_path.glob("lightsage.db*")) < 2**20


def test_large_runs_findings_are_kept_until_a_verdict_changes(store_settings):
    create_run(store := Store(store_settings), runs=1001)
    _, result = store.attempts.claim("run_1")
    result.status, result.passed, result.failure_reasons = "completed", False, ["No."]
    store.evidence.add(Journal(store.database, "run_1"), result.id, [], result)
    store.lifecycle.finish("run_1", "cancelled", CANCELLED)
    api = Api(store_settings)

    assert api.findings("run_1") == store.sums.findings("run_1")
    assert (api.findings("run_1").diagnosed, api.run("run_1").summary.graded) == (1, 1)
    api.label("run_1", result.id, NewLabel(passed=True, reason="Fine.", by="me"))
    assert api.findings("run_1").diagnosed == 0

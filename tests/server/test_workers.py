"""Several workers on PostgreSQL, while things around them die."""

import re
import signal
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest
from docker.errors import APIError

from lightsage.backends.base import WORKER_LABEL
from tests.support.cli import Lightsage, wait_until
from tests.support.engine import containers, remove_run_images
from tests.support.postgres import Postgres
from tests.support.server import Server, ended


@pytest.fixture
def team(engine, tmp_path):
    """A server with no worker of its own."""
    with closing(Postgres()) as postgres:
        env = {"LIGHTSAGE_DATABASE_URL": postgres.new_database()}
        with closing(Server(tmp_path, env, "--no-worker")) as server:
            server.postgres = postgres
            yield server
    remove_run_images(engine, server.operator)


def start_worker(server, slots, lease=30):
    server.operator.env["LIGHTSAGE_LEASE_SECONDS"] = str(lease)
    process = server.operator.spawn("studio", "worker", "--concurrency", str(slots))
    process.id = wait_until(lambda: re.search(r'"(worker_\w{16})"', process.stderr))[1]
    return process


def query(server, sql):
    with psycopg.connect(server.operator.env["LIGHTSAGE_DATABASE_URL"]) as connection:
        return [row[0] for row in connection.execute(sql)]


def unix_sockets(pid):
    """Those to the engine, since the database is reached over TCP."""
    inodes = {line.split()[6] for line in Path("/proc/net/unix").read_text().splitlines()}
    held = (link.resolve().name for link in Path(f"/proc/{pid}/fd").iterdir())
    return [name for name in held if name.removeprefix("socket:[").removesuffix("]") in inodes]


def test_only_the_lost_workers_attempts_are_interrupted(team, engine, tmp_path):
    killed, frozen, _ = (start_worker(team, 2, lease) for lease in (15, 15, 60))
    user = team.user(tmp_path / "user", kind=Lightsage)
    options = {"agent": "command:echo $TOKEN", "check": "true", "env": "TOKEN=a-secret-value"}
    run_id = user.run("--detach", runs=120, concurrency=6, **options).json["id"]
    monitor = user.spawn("evals", "monitor", "--run-id", run_id, "--json")

    def wait_for_more():
        seen = monitor.stdout.count('"type": "result"')
        wait_until(lambda: monitor.stdout.count('"type": "result"') > seen + 6)

    def busy(worker):
        return worker.id in query(team, "SELECT worker_id FROM attempts WHERE status = 'running'")

    wait_for_more()
    team.postgres.control("restart")
    wait_for_more()
    team.process.popen.kill()
    team.process.popen.wait()
    team.start()
    wait_for_more()
    wait_until(lambda: busy(killed) and busy(frozen))
    killed.popen.kill()
    frozen.popen.send_signal(signal.SIGSTOP)
    wait_until(lambda: frozen.id not in query(team, "SELECT id FROM workers"))
    frozen.popen.send_signal(signal.SIGCONT)
    watched = monitor.wait()

    lost = query(team, "SELECT worker_id FROM attempts WHERE status != 'completed'")
    assert (watched.code, watched.events[-1]["message"]) == (3, "interrupted")
    assert 0 < len(lost) <= 4
    assert set(lost) <= {killed.id, frozen.id}
    assert [e["event_id"] for e in watched.events] == query(
        team, "SELECT id FROM events ORDER BY id"
    )
    assert sum(event["type"] == "result" for event in watched.events) == 120
    wait_until(lambda: frozen.stderr.count("worker_started") == 2)
    resumed = user.resume(env=options["env"]).wait()
    assert (resumed.code, sorted(r["repeat_index"] for r in resumed.results)) == (
        0,
        list(range(120)),
    )
    assert {result["output"] for result in resumed.results} == {"[secret:TOKEN]\n"}
    assert query(team, "SELECT run_id FROM tickets") == []
    wait_until(lambda: not containers(engine, run_id))


def test_workers_share_one_image_and_one_seed_and_drain(team, engine, outside):
    team.operator.env["LIGHTSAGE_SANDBOX_NETWORK"] = "bridge"
    workers = [start_worker(team, 1) for _ in range(2)]
    http = team.http(team.key())
    gate = "until [ -e /tmp/go ]; do sleep 0.05; done"
    body = {
        "prompts": ["Do it."],
        "agent": [f"command:{outside.tell('$SEED')}; {gate}"],
        "clis": [outside.tell("installed")],
        "before_run": ['echo "SEED=seed$RANDOM" >> "$LIGHTSAGE_ENV"'],
        "after_run": [outside.tell("cleared")],
        "runs": 3,
    }
    run_id = http.post("/v2/eval-runs", json=body).json()["id"]
    wait_until(lambda: len(outside.heard()) == 3)
    for worker in workers:
        worker.popen.terminate()
    wait_until(lambda: query(team, "SELECT id FROM runs WHERE stop IS NOT NULL"))
    api = engine.api
    for container in api.containers(
        filters={"label": f"lightsage.run={run_id}", "status": "running"}
    ):
        with suppress(APIError):  # The shared sandbox may have ended by now.
            api.exec_start(api.exec_create(container, "touch /tmp/go"), detach=True)
    run = ended(http, run_id)

    assert [worker.wait().code for worker in workers] == [0, 0]
    assert [result["status"] for result in run["results"]] == [
        "completed",
        "completed",
        "interrupted",
    ]
    installed, first, second, cleared = outside.heard()
    assert (installed, first, cleared, run["image_rebuilt"]) == (
        "installed",
        second,
        "cleared",
        False,
    )


def test_worker_with_the_wrong_key_leaves_the_run_to_another(team, engine):
    good, http = start_worker(team, 1, lease=300), team.http(team.key())
    good.popen.send_signal(signal.SIGSTOP)
    team.operator.env["LIGHTSAGE_SECRET_KEY"] = "another-made-up-key"
    start_worker(team, 1)
    run_id = http.post("/v2/eval-runs", json={"prompts": "Do it.", "agent": "command:true"}).json()[
        "id"
    ]
    wait_until(lambda: query(team, "SELECT id FROM events WHERE message LIKE 'A worker cannot%'"))
    good.popen.send_signal(signal.SIGCONT)

    assert ended(http, run_id)["progress"]["completed"] == 1


def test_run_leaves_no_connection_and_no_container_that_a_lost_worker_never_started(team, engine):
    http, body = team.http(team.key()), {"prompts": "Do it.", "agent": "command:true"}
    run_id = http.post("/v2/eval-runs", json=body).json()["id"]
    labels = {"lightsage.run": run_id, WORKER_LABEL: "worker_lost"}
    engine.api.create_container("lightsage-test:busybox", labels=labels)
    worker = start_worker(team, 1)
    ended(http, run_id)

    assert containers(engine, run_id) == []
    wait_until(lambda: not unix_sockets(worker.popen.pid), 10)

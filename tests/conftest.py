import fcntl
import os
import signal
from contextlib import ExitStack, closing, nullcontext

import pytest
from hypothesis import settings

from lightsage.backends.engine import Engine
from lightsage.core.settings import Settings
from tests.support import cluster
from tests.support.cli import InProcess, Lightsage
from tests.support.engine import FaultyEngine, Outside, remove_run_images
from tests.support.images import build_ahead
from tests.support.model import CODEX, HARNESSES, Model
from tests.support.postgres import Postgres
from tests.support.programs import find_browser
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Under nohup, every command would inherit a deaf ear for it.
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--kubernetes", action="store_true", help="Only the tests on a cluster.")


def pytest_collection_modifyitems(config, items):
    """Those that need no image run while images are built. Next is the longest, which waits."""

    def is_wanted(item):
        marks = {mark.name for mark in item.iter_markers()}
        if config.option.kubernetes:
            return bool(marks & {"cluster", "conformance"}) and "docker_only" not in marks
        return "cluster" not in marks

    def rank(item):
        return (
            "engine" in item.fixturenames or "either" in item.fixturenames,
            item.name != "test_long_silence_is_no_fault",
        )

    items[:] = sorted(filter(is_wanted, items), key=rank)


@pytest.fixture(scope="session")
def engine(request, tmp_path_factory):
    """Docker, with the images built. One worker builds them while the others wait."""
    engine, on_cluster = Engine(Settings()), request.config.option.kubernetes
    folder = tmp_path_factory.getbasetemp()
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with (shared / "images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "images.built").exists():
            build_ahead(engine)
            with Model() as model:
                first = Lightsage(tmp_path_factory.mktemp("first"), model.env)
                for agents in (HARNESSES, [CODEX]):
                    outcome = first.run(agent=agents, network="none")
                    assert outcome.code == 0, outcome
            (shared / "images.built").touch()
        engine.cluster = (
            cluster.TestCluster(tmp_path_factory.mktemp("cluster")) if on_cluster else None
        )
    engine.env = engine.cluster.env if on_cluster else {}
    return engine


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture
def lightsage(engine, model, tmp_path):
    with closing(Lightsage(tmp_path, model.env | engine.env)) as lightsage:
        yield lightsage
    remove_run_images(engine, lightsage)


@pytest.fixture
def quick(engine, model, tmp_path):
    with closing(InProcess(tmp_path, model.env | engine.env)) as quick:
        yield quick
    remove_run_images(engine, quick)


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as postgres:
        yield postgres


@pytest.fixture(scope="session")
def _server(engine, postgres, tmp_path_factory):
    with Model() as model:
        env = model.env | {
            "LIGHTSAGE_DATABASE_URL": postgres.new_database(),
            "HIS_OWN": "kept-here",
        }
        with closing(Server(tmp_path_factory.mktemp("server"), env)) as server:
            server.model = model
            yield server
    remove_run_images(engine, server.operator)


@pytest.fixture
def server(_server):
    """On PostgreSQL, with its built-in worker. Tests share it, each in a project of its own."""
    _server.model.forget()
    return _server


@pytest.fixture
def remote(server, tmp_path):
    with closing(server.user(tmp_path)) as remote:
        remote.model = server.model
        yield remote


@pytest.fixture(params=["local", "http"])
def either(request):
    """The same command line on this machine, and then on a server."""
    if request.param == "http":
        return request.getfixturevalue("remote")
    quick = request.getfixturevalue("quick")
    quick.model = request.getfixturevalue("model")
    return quick


@pytest.fixture(params=["sqlite", "postgresql"])
def store_settings(request, tmp_path):
    env = {"LIGHTSAGE_HOME": str(tmp_path)}
    if request.param == "postgresql":
        env["LIGHTSAGE_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    yield (opened := Settings(env))
    if database := opened.shared.get("database"):
        database.close()


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_browser())


@pytest.fixture
def outside(engine):
    with closing(cluster.Outside() if engine.cluster else Outside(engine)) as outside:
        yield outside


@pytest.fixture
def meddle(engine, lightsage):
    """Puts a function between `lightsage` and the engine."""
    with ExitStack() as stack:

        def install(function):
            faulty = stack.enter_context(closing(FaultyEngine(engine, function)))
            lightsage.env["DOCKER_HOST"] = faulty.address

        yield install


@pytest.fixture
def enforcing(engine):
    """The test cluster has no network plugin that does."""
    with engine.cluster.enforcing() if engine.cluster else nullcontext():
        yield

import json
from contextlib import closing

import pytest

from lightsage.core.settings import Settings
from lightsage.service.api import Api
from tests.support.application import Application
from tests.support.cli import InProcess, flags, wait_until
from tests.support.model import Model
from tests.support.server import Server


class Caller(InProcess):
    def aim(self, *targets):
        project = {"project": self.key["project"]} if hasattr(self, "key") else {}
        self.targets.write_text(json.dumps([project | target for target in targets]))

    @property
    def api(self):
        return Api(Settings(self.env))

    def evals(self, *arguments, **options):
        return self.ask("studio", "evals", *arguments, **options)

    def queue(self, suite="catalog-smoke", **options):
        started = self.evals("runs", "start", suite, **options)
        assert started.code == 0, started
        return started.json["id"]

    def get(self, run_id, *arguments):
        return self.evals("runs", "get", run_id, *arguments).json["run"]

    def ended(self, run_id):
        return wait_until(lambda: (r := self.get(run_id, "--include-content"))["endedAt"] and r)

    def play(self, suite="catalog-smoke", **options):
        return self.ended(self.queue(suite, **options))

    def words(self, *arguments, **options):
        done = self("studio", "evals", *arguments, *flags(**options))
        return done.stdout + done.stderr


@pytest.fixture
def application():
    with closing(Application()) as application:
        yield application


def start_studio(folder, env):
    """It has no Docker, which suites do not need."""
    return Server(folder, {"DOCKER_HOST": f"unix://{folder}/none"} | env)


def caller_of(server, folder, application, key=None):
    caller = server.user(folder, key, Caller)
    caller.targets = server.targets
    caller.aim(application.target())
    return caller


@pytest.fixture(scope="session")
def _studio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    with Model() as model, closing(start_studio(folder, model.env)) as server:
        server.model = model
        yield server


@pytest.fixture
def studio(_studio):
    _studio.model.forget()
    return _studio


@pytest.fixture
def caller(studio, application, tmp_path):
    with closing(caller_of(studio, tmp_path, application)) as caller:
        yield caller


@pytest.fixture
def alone(application, model, tmp_path):
    """With no server."""
    (folder := tmp_path / "alone").mkdir()
    targets = folder / "targets.json"
    with closing(Caller(folder, model.env | {"LIGHTSAGE_TARGETS_FILE": str(targets)})) as caller:
        caller.targets = targets
        caller.aim(application.target())
        yield caller

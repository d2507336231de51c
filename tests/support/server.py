"""A real `lightsage studio serve`, and its callers."""

import re
import secrets
from contextlib import closing

import httpx

from tests.support.cli import InProcess, Lightsage, flags, wait_until
from tests.support.postgres import free_port

SECRET_KEY = "made-up-key-for-the-vault"


class Server:
    def __init__(self, folder, env, *arguments):
        self.targets = folder / "targets.json"
        self.targets.write_text("[]")
        own = {"LIGHTSAGE_SECRET_KEY": SECRET_KEY, "LIGHTSAGE_TARGETS_FILE": str(self.targets)}
        self.operator = Lightsage(folder, own | env)
        self.url = f"http://127.0.0.1:{free_port()}"
        self._arguments = arguments
        self.start()

    def start(self):
        port = self.url.rpartition(":")[2]
        self.process = self.operator.spawn("studio", "serve", "--port", port, *self._arguments)
        wait_until(lambda: "keys create" in self.process.stdout or self.process.popen.poll())
        assert self.process.popen.poll() is None, self.process.stderr

    @property
    def link(self):
        return re.search(r"http\S+link=\S+", self.process.stdout)[0]

    def operate(self, *arguments, **options):
        done = self.operator.inline("studio", *arguments, "--json", *flags(**options))
        assert done.code == 0, done
        return done.json

    def key(self, project=None, **options):
        """By default, in a project of its own."""
        return self.operate("keys", "create", project=project or secrets.token_hex(4), **options)

    def http(self, key):
        headers = {"X-Lightsage-Api-Key": key["key"]} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)

    def user(self, folder, key=None, kind=InProcess):
        """A command line whose own machine has no engine, store or provider key."""
        key = key or self.key()
        folder.mkdir(exist_ok=True)
        user = kind(folder, {"TEAM_KEY": key["key"], "DOCKER_HOST": f"unix://{folder}/no-engine"})
        added = user.inline(
            "connections", "add", "team", *flags(api_url=self.url, api_key_env="TEAM_KEY")
        )
        assert added.code == 0, added
        user.env["LIGHTSAGE_CONNECTION"], user.key = "team", key
        return user

    def close(self):
        with closing(self.operator):
            assert "internal_error" not in self.process.stderr, self.process.stderr[-5000:]


def ended(http, run_id):
    def look():
        run = http.get(f"/v2/eval-runs/{run_id}").json()
        return run["completed_at"] and run

    return wait_until(look)

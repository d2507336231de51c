"""Calls the `lightsage` command as a user does, in a home of its own."""

import io
import json
import os
import re
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from lightsage.cli import app
from lightsage.core.settings import Settings
from lightsage.store import Store

PROGRAM = str(Path(sys.executable).with_name("lightsage"))


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def flags(**options):
    """`setup_command=["a", "b"]` becomes `--setup-command a --setup-command b`."""
    return [
        word
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        for word in (f"--{name.replace('_', '-')}", str(value))
    ]


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def events(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def results(self):
        assert "results" in self.json, self.stdout
        return self.json["results"]

    @property
    def result(self):
        (only,) = self.results
        return only

    @property
    def error(self):
        assert self.code == 2, self
        return self.json["error"]


class Process:
    def __init__(self, command, env, folder, **options):
        self._paths = folder / "stdout", folder / "stderr"
        folder.mkdir()
        with self._paths[0].open("w") as stdout, self._paths[1].open("w") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.popen = subprocess.Popen(command, env=env, **streams | options)

    @property
    def stdout(self):
        return self._paths[0].read_text()

    @property
    def stderr(self):
        return self._paths[1].read_text()

    @property
    def run_id(self):
        return wait_until(lambda: re.search(r"(?:Started|Resumed) (run_\w+)", self.stderr))[1]

    def wait(self):
        outcome = Outcome(self.popen.wait(), self.stdout, self.stderr)
        assert "Traceback" not in outcome.stderr, outcome.stderr
        return outcome


class Lightsage:
    def __init__(self, folder, env):
        self.folder = folder
        self.home = folder / "home"
        # The developer's own keys and settings must never reach a test. Users have compiled
        # modules, too, without which each command takes twice as long.
        own = re.compile("LIGHTSAGE_|ANTHROPIC_|OPENAI_|GEMINI_|GOOGLE_GEMINI_|CI$|PYTHONDONTW")
        self.env = {name: value for name, value in os.environ.items() if not own.match(name)}
        # Five tests share two cores, on which a harness has taken over two minutes to start.
        self.env["LIGHTSAGE_START_TIMEOUT"] = "400"
        self.env |= {"LIGHTSAGE_HOME": str(self.home), **env}
        self.launcher = []
        self._processes = []

    def spawn(self, *arguments, **options):
        folder = self.folder / f"process-{len(self._processes)}"
        env = {name: value for name, value in self.env.items() if value is not None}
        command = [*self.launcher, PROGRAM, *arguments]
        process = Process(command, env, folder, cwd=self.folder, **options)
        self._processes.append(process)
        return process

    def __call__(self, *arguments):
        return self.spawn(*arguments).wait()

    def inline(self, *arguments):
        """The same command without a process's start-up, which would take most of the time."""
        env = {name: value for name, value in self.env.items() if value is not None}
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
        with (
            mock.patch.dict(os.environ, env, clear=True),
            chdir(self.folder),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
        ):
            code = app.run(list(arguments))
        printed = [stream.buffer.getvalue() for stream in (stdout, stderr)]
        (self.folder / "process-own").mkdir(exist_ok=True)
        with (self.folder / "process-own/output").open("ab") as output:
            output.writelines(printed)
        return Outcome(code, *(data.decode(errors="surrogateescape") for data in printed))

    def ask(self, *arguments, **options):
        """Any command, for its JSON."""
        return self(*arguments, "--json", *flags(**options))

    def create(self, *group, **options):
        """Returns the new id."""
        outcome = self.ask(*group, "create", **options)
        assert outcome.code == 0, outcome
        return outcome.json["id"]

    def plan(self, *arguments, **options):
        return self.ask("evals", "run", "--dry-run", *arguments, **options)

    def resume(self, *arguments, **options):
        return self.spawn(
            "eval-runs", "resume", "--run-id", "latest", "--json", *arguments, *flags(**options)
        )

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def start(self, *arguments, **options):
        options = {"prompt": "Do the task.", "agent": "command:true"} | options
        return self.spawn("evals", "run", "--json", *arguments, *flags(**options))

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).wait()

    def retrieve(self, run_id="latest"):
        return self.inline("eval-runs", "retrieve", "--run-id", run_id, "--json")

    def trace(self, run_id="latest"):
        events, page = [], {"has_more": True, "next_after_id": 0}
        while page["has_more"]:
            after = str(page["next_after_id"])
            page = self.inline(
                "evals", "trace", "--run-id", run_id, "--after-id", after, "--json"
            ).json
            events += page["data"]
        return events

    def analysis(self, result):
        return self.inline("evals", "analysis", "--result-id", result["id"], "--json").json["data"][
            0
        ]

    @property
    def store(self):
        return Store(Settings({"LIGHTSAGE_HOME": str(self.home)}))

    def written(self):
        """Every byte that the commands stored or printed."""
        files = [*self.home.rglob("*"), *self.folder.glob("process-*/*")]
        return b"".join(path.read_bytes() for path in files if path.is_file())

    def close(self):
        for process in self._processes:
            process.popen.kill()
            process.popen.wait()


class InProcess(Lightsage):
    """For tests that make very many calls."""

    __call__ = Lightsage.inline

    def run(self, *arguments, **options):
        options = {"prompt": "Do the task.", "agent": "command:true"} | options
        return self.ask("evals", "run", *arguments, **options)

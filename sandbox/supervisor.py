"""The container's main process. It obeys the runner's frames, one request at a time.

When the runner goes away it ends the current command, runs the cleanup commands and exits.
"""

from __future__ import annotations

import os
import sys
import time

from . import HANDOFF, PRIVATE, WORKSPACE, changes, handoff, processes, signal
from .account import Account
from .frames import CHUNK, Decoder
from .job import Job
from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .frames import Frame, Header
    from .relay import Relay

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_TICK = 0.5
_BREW = "/home/linuxbrew/.linuxbrew"


class Supervisor:
    _account: Account
    _snapshot: changes.Snapshot
    _relay: Relay

    def __init__(self, requests: int, replies: int) -> None:
        self._requests = requests
        self._decoder = Decoder(limit=2**32)
        self._loop = Loop(replies)
        self._started_ns = changes.file_clock()
        self._job: Job | None = None
        self._transfer: Iterator[Frame] | None = None
        self._env: dict[str, str] = {}
        self._handed_on: dict[str, str] = {}
        self._cleanup: list[Header] = []
        self._cleanup_timeout = 0.0
        self._patience = 3600.0
        self._silence = 0.0
        self._abandoned = False
        self._loop.watch(requests, self._receive)
        self._children, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._loop.watch(self._children, self._reap)

    def serve(self) -> None:
        last = time.monotonic()
        while not self._abandoned or self._continue_cleanup():
            try:
                self._loop.turn(0 if self._transfer and not self._loop.congested else _TICK)
                self._continue_transfer()
            except Exception as error:
                # Dying here would lose the cause. The runner ends the attempt.
                self._transfer = None
                self._loop.send("error", message=f"{type(error).__name__}: {error}")
            now = time.monotonic()
            self._tick(min(now - last, 2 * _TICK))  # A longer step is a pause or a sleep.
            last = now

    def _tick(self, seconds: float) -> None:
        self._silence += seconds
        if self._job:
            self._job.seconds += seconds
        stop = signal.sigtimedwait(STOP_SIGNALS, 0)
        # Only a signal from outside the container has no sender: `pkill python` is not obeyed.
        if (stop and stop.si_pid == 0) or self._silence > self._patience:
            self._abandon()

    def _receive(self) -> None:
        data = os.read(self._requests, CHUNK)
        if not data:
            self._abandon()
        self._silence = 0
        for header, payload in self._decoder.feed(data):
            getattr(self, f"_on_{header['op']}")(header, payload)

    def _reap(self) -> None:
        os.read(self._children, 4096)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if self._job and pid == self._job.pid:
                job, self._job = self._job, None
                values, fault = handoff.take() if job.role == "setup" else ({}, None)
                self._handed_on.update(values)
                self._transfer = job.finish(status, handoff=values, handoff_fault=fault)

    def _abandon(self) -> None:
        self._abandoned = True
        self._transfer = None
        self._loop.forget(self._requests)
        self._loop.disconnect()

    def _continue_cleanup(self) -> bool:
        """With the runner gone, move towards exit. False when nothing is left to do."""
        if job := self._job:
            if job.role != "cleanup" or job.seconds > self._cleanup_timeout:
                job.kill(tree=True)
        elif self._cleanup:
            request = self._cleanup[0]
            self._on_run({**request, "env": {**request["env"], **self._handed_on}}, b"")
        return self._job is not None

    def _continue_transfer(self) -> None:
        while self._transfer and not self._loop.congested:
            header, payload = next(self._transfer, ({"op": "done"}, b""))
            if header["op"] == "done":
                self._transfer = None
            self._loop.send(header.pop("op"), payload, **header)

    def _on_hello(self, request: Header, _: bytes) -> None:
        account = self._account = Account(request["user"], request["home"])
        account.own_folder(WORKSPACE)
        account.own_folder(PRIVATE)
        self._on_write({"path": HANDOFF}, b"")
        image = _image_environment()
        path = f"{account.home}/.local/bin:{_BREW}/bin:{_BREW}/sbin:{image.get('PATH', '/bin')}"
        self._env = {**request["defaults"], **image, "HOME": account.home, "PATH": path}
        self._env.setdefault("USER", account.name)
        self._cleanup = request["cleanup"]
        self._cleanup_timeout = request["cleanup_timeout"]
        self._patience = request["patience"]
        self._loop.send("done", uid=account.uid, gid=account.gid)

    def _on_run(self, request: Header, stdin: bytes) -> None:
        if request["role"] == "cleanup":
            del self._cleanup[:1]
        request = {**request, "env": {**self._env, **request["env"]}}
        self._job = Job(self._loop, self._account, request, stdin)

    def _on_kill(self, request: Header, _: bytes) -> None:
        if self._job:
            self._job.kill(tree=request["tree"])

    def _on_write(self, request: Header, content: bytes) -> None:
        path = request["path"]
        new = not os.path.exists(path)
        with open(path, "wb") as file:
            file.write(content)
        if new:
            os.chown(path, self._account.uid, self._account.gid)
        if (mtime := request.get("mtime")) is not None:
            os.utime(path, ns=(mtime, mtime))

    def _on_place(self, request: Header, content: bytes) -> None:
        from .restore import place

        place(self._account, request["path"], request["mode"], content)

    def _on_keys(self, request: Header, keys: bytes) -> None:
        if self._job and self._job.terminal:
            self._job.terminal.receive(keys, request["size"])

    def _on_snapshot(self, _request: Header, _: bytes) -> None:
        self._snapshot = changes.Snapshot(self._started_ns)
        self._loop.send("done")

    def _on_changes(self, request: Header, _: bytes) -> None:
        self._transfer = self._snapshot.changes(request["max_bytes"], request["max_files"])

    def _on_withhold(self, request: Header, _: bytes) -> None:
        from .withhold import withhold

        processes.kill_all_but([])  # Nothing may write between the search and the commit.
        self._transfer = withhold(request["forms"], request["reach"], self._started_ns)

    def _on_baseline(self, _request: Header, _: bytes) -> None:
        changes.keep_baseline()
        self._loop.send("done")

    def _on_listen(self, request: Header, _: bytes) -> None:
        from .relay import Relay

        if not hasattr(self, "_relay"):
            self._relay = Relay(self._loop)
        self._loop.send("done", port=self._relay.listen(request["port"]))

    def _on_data(self, request: Header, data: bytes) -> None:
        self._relay.deliver(request["connection"], data)

    def _on_close(self, request: Header, _: bytes) -> None:
        self._relay.close(request["connection"])

    def _on_ping(self, _request: Header, _: bytes) -> None:
        """Any frame shows that the runner lives."""

    def _on_exit(self, _request: Header, _: bytes) -> None:
        self._abandon()

    def _on_quit(self, _request: Header, _: bytes) -> None:
        """With no cleanup, where the runner has no quicker way to kill us."""
        os._exit(0)


def _image_environment() -> dict[str, str]:
    # Not os.environ, to which Python adds a locale of its own.
    with open("/proc/self/environ", errors="surrogateescape", newline="") as file:
        pairs = (entry.partition("=") for entry in file.read().split("\0"))
        return {name: value for name, _, value in pairs if name}


def become_first_process() -> None:
    if os.getpid() != 1:
        # Anywhere else, ending a command's tree would kill the machine's other programs.
        sys.exit("The supervisor runs only as a container's first process.")
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def serve() -> None:
    # Off descriptors 0 to 2, so that `echo > /proc/1/fd/1` cannot corrupt the stream.
    requests, replies = os.dup(0), os.dup(1)
    null = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(null, fd)
    Supervisor(requests, replies).serve()
    os._exit(0)


def main() -> None:
    become_first_process()
    serve()

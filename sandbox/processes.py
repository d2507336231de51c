"""What the container's processes are doing, and how to end those of one command."""

from __future__ import annotations

import os
import time

from . import signal

_OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_KILL_SECONDS = 10


class Process:
    def __init__(self, pid: int, stat: bytes) -> None:
        fields = stat.rpartition(b")")[2].split()
        self.pid = pid
        self.parent = int(fields[1])
        self.session = int(fields[3])
        # A dead main thread shows as a zombie while its other threads run on.
        self.alive = fields[0] != b"Z" or int(fields[17]) > 1
        self.identity = (pid, fields[19])  # With the start time, since ids are reused.


def running() -> list[Process]:
    found = []
    for name in os.listdir("/proc"):
        if name.isdigit() and name != "1":
            try:
                with open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
                    found.append(Process(int(name), stat.read()))
            except (OSError, IndexError):
                continue  # It ended meanwhile.
    return [process for process in found if process.alive]


def kill_all_but(earlier: list[Process]) -> None:
    """Kill all that is outside `earlier`, their descendants and their sessions.

    This finds children that left their group or emptied their environment, and leaves the
    servers that setup started for checks and cleanup.
    """
    deadline = time.monotonic() + _KILL_SECONDS
    while (doomed := _outsiders(running(), earlier)) and time.monotonic() < deadline:
        # All are stopped first, so that none acts on another's death.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in doomed:
                try:
                    os.kill(pid, number)
                except ProcessLookupError:
                    continue
        time.sleep(0.002)


def _outsiders(now: list[Process], earlier: list[Process]) -> set[int]:
    identities = {process.identity for process in earlier}
    sessions = {process.session for process in earlier}
    spared = {p.pid for p in now if p.identity in identities or p.session in sessions}
    while children := {p.pid for p in now if p.parent in spared} - spared:
        spared |= children
    return {process.pid for process in now} - spared


def oom_kills() -> int:
    for path in _OOM_COUNTERS:
        if os.path.exists(path):
            with open(path, "rb") as lines:
                return sum(int(line.split()[1]) for line in lines if line.startswith(b"oom_kill "))
    return 0

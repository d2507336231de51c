"""One shell command: its process, its bounded output and its ending."""

from __future__ import annotations

import errno
import os

from . import WORKSPACE, processes, signal
from .frames import CHUNK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .account import Account
    from .frames import Frame, Header
    from .loop import Loop
    from .terminal import Terminal

_FULL_DISK_BYTES = 256 * 1024
_LARGEST_PIPE = 1024 * 1024


class Output:
    """Sends the first `keep` bytes of a pipe as they come, and the last `keep` at the end.

    That end is longer by what the others in its `group` leave unused.
    """

    def __init__(self, loop: Loop, group: list[Output], keep: int, ends: tuple[int, int]) -> None:
        self._loop = loop
        self._group = group
        self._number = len(group) + 1
        self._keep = self._head_left = keep
        # In pieces, since one buffer would double as it moved, in the agent's own memory.
        self._tail: list[bytearray] = []
        self._tail_size = 0
        self._cut = 0
        self._finished = False
        self._ended = False
        self._fd, self.write_end = ends
        os.set_blocking(self._fd, False)
        loop.watch(self._fd, self._read, sends=True)

    def _read(self, size: int = CHUNK) -> None:
        try:
            data = os.read(self._fd, size)
        except OSError as error:
            if error.errno != errno.EIO:  # That is how a terminal ends.
                raise
            data = b""
        if not data:
            self._ended = True
            self._loop.forget(self._fd)
            os.close(self._fd)
        elif not self._finished:
            self._take(data)

    def _take(self, data: bytes) -> None:
        head, rest = data[: self._head_left], data[self._head_left :]
        if head:
            self._head_left -= len(head)
            self._loop.send("out", head, fd=self._number)
        if rest:
            if not self._tail or len(self._tail[-1]) >= CHUNK:
                self._tail.append(bytearray())
            self._tail[-1] += rest
            self._tail_size += len(rest)
        for output in self._group:
            output._trim()

    @property
    def _over(self) -> int:
        """How far it is past its own share."""
        return self._tail_size - self._keep - self._head_left

    def _trim(self) -> None:
        while (excess := min(self._over, sum(output._over for output in self._group))) > 0:
            count = min(excess, len(self._tail[0]))
            del self._tail[0][:count]
            if not self._tail[0]:
                del self._tail[0]
            self._tail_size -= count
            self._cut += count

    def stop(self) -> None:
        """Take what the command left. The pipe is still drained: a server may hold it."""
        try:
            # A terminal gives 4 KB a read.
            for _ in range(64 if not self._ended and os.isatty(self._fd) else 1):
                if not self._ended:
                    self._read(_LARGEST_PIPE)
        except BlockingIOError:
            pass
        self._finished = True

    def end(self) -> Iterator[Frame]:
        if self._cut:
            yield {"op": "cut", "fd": self._number, "count": self._cut}, b""
        while self._tail:
            yield {"op": "out", "fd": self._number}, bytes(self._tail.pop(0))


class Job:
    def __init__(self, loop: Loop, account: Account, request: Header, stdin: bytes) -> None:
        self.role: str = request["role"]
        self.seconds = 0.0
        self._killed = False
        self._earlier = processes.running()
        self._oom_kills = processes.oom_kills()
        self.terminal: Terminal | None = None
        if request["terminal"]:
            from . import terminal

            self.terminal = terminal.Terminal(loop, request["terminal"])
            source = self.terminal.command_end
            ends = [(self.terminal.screen, source)]
        else:
            source = os.memfd_create("stdin")
            with open(source, "wb", closefd=False) as file:
                file.write(stdin)
                file.seek(0)
            # One size means one pipe for both streams, which keeps their order.
            ends = [os.pipe() for _ in request["keep"]]
        self._outputs: list[Output] = []
        for n, keep in enumerate(request["keep"]):
            self._outputs.append(Output(loop, self._outputs, keep, ends[n]))
        fds = [source, self._outputs[0].write_end, self._outputs[-1].write_end]
        self.pid = os.fork()
        if self.pid == 0:
            _become_command(account, request, fds, self.terminal)
        for fd in set(fds):
            os.close(fd)

    def kill(self, *, tree: bool) -> None:
        self._killed = True
        # First, or it could see its child die and exit 0 as if in time.
        os.kill(self.pid, signal.SIGKILL)
        if tree:
            processes.kill_all_but(self._earlier)

    def finish(self, status: int, **more: object) -> Iterator[Frame]:
        """Stops at once. The frames, which may wait for the stream, hold the output's end."""
        for output in self._outputs:
            output.stop()
        if self.terminal:
            self.terminal.close()
        code = os.waitstatus_to_exitcode(status)
        killed = self._killed and code == -signal.SIGKILL
        code = 128 - code if code < 0 else code
        # The counter alone also rises under commands that go on to succeed.
        oom = code == 137 and not killed and processes.oom_kills() > self._oom_kills
        ending = {"code": code, "killed": killed, "out_of_memory": oom, "disk_full": _disk_full()}
        return self._last_frames(ending | more)

    def _last_frames(self, ending: Header) -> Iterator[Frame]:
        for output in self._outputs:
            yield from output.end()
        yield {"op": "done", **ending}, b""


def _become_command(
    account: Account, request: Header, fds: list[int], terminal: Terminal | None
) -> None:
    try:
        os.setsid()
        if terminal:
            terminal.take_control()
        for number, fd in enumerate(fds):
            os.fchown(fd, account.uid, account.gid)  # Or `> /dev/stderr` is denied.
            os.dup2(fd, number)
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")  # Out of memory, the kernel must pick this and not us.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if not os.path.lexists(WORKSPACE):
            account.own_folder(WORKSPACE)
        os.chdir(WORKSPACE if os.path.isdir(WORKSPACE) else "/")
        if not request["root"]:
            account.become()
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        os.execve(shell, [os.path.basename(shell), "-c", "--", request["script"]], request["env"])
    except Exception as error:
        os.write(2, f"lightsage: could not start the command: {error}\n".encode())
    finally:
        os._exit(126)


def _disk_full() -> bool:
    disk = os.statvfs(WORKSPACE if os.path.isdir(WORKSPACE) else "/")
    return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < _FULL_DISK_BYTES

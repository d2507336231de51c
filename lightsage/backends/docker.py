"""Sandboxes as Docker containers."""

import secrets
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from docker.errors import APIError
from docker.types import LogConfig

from lightsage.backends.base import (
    RUN_LABEL,
    WORKER_LABEL,
    SandboxOptions,
    Stream,
    sandbox_program,
    shared_memory,
)
from lightsage.backends.engine import IMAGE_LABEL, Engine
from lightsage.core.errors import CancelledError, SandboxLostError, out_of_memory
from lightsage.core.text import one_line

# Several stores may share an engine. This says whose a container or a run's image is.
HOME_LABEL = "lightsage.home"
_PROCESS_LIMIT = 4096
# More at once only queue inside the engine, where they would use up their start-up time.
_STARTS_AT_ONCE = 16
_REMOVAL_SECONDS = 30
_MULTIPLEX = struct.Struct(">BxxxI")


class DockerBackend:
    def __init__(self, engine: Engine, run_id: str, home: str = "", worker: str = "") -> None:
        self._labels = {RUN_LABEL: run_id, HOME_LABEL: home, WORKER_LABEL: worker}
        self.start_timeout: float = engine.timeout
        self._engine = engine
        self._run_id = run_id
        self._starting = threading.Semaphore(_STARTS_AT_ONCE)
        self._closed = False
        self._deaths = _Deaths(engine, f"{RUN_LABEL}={run_id}")

    def start(self, options: SandboxOptions, cancel: threading.Event | None) -> DockerStream:
        api = self._engine.api
        name = f"lightsage-{secrets.token_hex(6)}"
        stream = None
        with self._starting:
            try:
                with self._engine.explained():
                    self._create(name, options)
                    # Attached first, so no frame is missed, and our death always ends its stdin.
                    wanted = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                    attached = api.attach_socket(name, params=wanted)
                    stream = DockerStream(self._engine, name, attached, self._deaths)
                    if self._closed:
                        raise CancelledError
                    api.start(name)
            except BaseException:
                if stream:
                    stream.disconnect()
                remove_container(self._engine, name)
                raise
        return stream

    def _create(self, name: str, options: SandboxOptions) -> None:
        if self._closed:
            raise CancelledError
        api = self._engine.api
        limits: dict[str, Any] = {"nano_cpus": int(options.cpus * 1e9) if options.cpus else None}
        if memory := options.memory:
            shared = shared_memory(memory)
            limits |= {"mem_limit": memory, "memswap_limit": memory, "shm_size": shared}
        api.create_container(
            options.image.id,
            name=name,
            entrypoint=sandbox_program("supervisor"),
            command=[],
            user="0:0",
            working_dir="/",
            stdin_open=True,
            labels=self._labels,
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,  # A proxy's password would show in `docker inspect`.
            host_config=api.create_host_config(
                auto_remove=True,
                init=False,
                log_config=LogConfig(type="none"),  # Or the stream is written to disk.
                network_mode=options.network,
                pids_limit=_PROCESS_LIMIT,
                **limits,
            ),
        )

    def upload(self, stream: Stream, folder: str, archive: Iterator[bytes]) -> None:
        with self._engine.explained():
            self._engine.patient.put_archive(_name(stream), folder, archive)

    def commit(self, stream: Stream, tag: str, label: str = "") -> str:
        repository, _, version = tag.partition(":")
        labels = [f'LABEL {RUN_LABEL}="" {IMAGE_LABEL}={repository} {label}']
        with self._engine.explained():
            image = self._engine.patient.commit(_name(stream), repository, version, changes=labels)
        return str(image["Id"])

    def close(self) -> None:
        self._closed = True
        self._deaths.close()
        self.remove_all()

    def others_running(self, live_workers: set[str]) -> bool:
        left = self._containers(lambda worker: worker not in live_workers)
        return any(each["State"] == "running" for each in left)

    def _containers(self, whose: Callable[[str], bool]) -> list[dict[str, Any]]:
        label = {"label": f"{RUN_LABEL}={self._run_id}"}
        with self._engine.explained():
            found = self._engine.api.containers(all=True, filters=label)
        return [each for each in found if whose(each["Labels"].get(WORKER_LABEL, ""))]

    def remove_all(self) -> None:
        deadline = time.monotonic() + _REMOVAL_SECONDS
        with suppress(SandboxLostError):
            while (
                left := self._containers(self._labels[WORKER_LABEL].__eq__)
            ) and time.monotonic() < deadline:
                for container in left:
                    remove_container(self._engine, container["Id"])
                time.sleep(0.005)


def _name(stream: Stream) -> str:
    assert isinstance(stream, DockerStream)
    return stream.name


def remove_container(engine: Engine, container: str) -> None:
    # It may be gone or going already; with no engine there is nothing more to try.
    with suppress(SandboxLostError), engine.explained(), suppress(APIError):
        if engine.is_podman:  # Its forced removal asks first, and waits ten seconds.
            with suppress(APIError):
                engine.api.kill(container)
        engine.api.remove_container(container, force=True, v=True)


class DockerStream:
    def __init__(self, engine: Engine, name: str, attached: Any, deaths: _Deaths) -> None:
        self.name = name
        self._engine = engine
        self._deaths = deaths
        self._attached = attached
        self._socket: socket.socket = getattr(attached, "_sock", attached)
        self._socket.settimeout(engine.timeout)
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        # A TLS socket cannot be read and written at once.
        self._lock = threading.Lock()
        self._buffer = bytearray()
        self._stderr = b""
        self._ended = False
        self._broken = False

    def read(self, timeout: float) -> bytes | None:
        if self._ended or self._broken:
            return None
        if not self._poller.poll(timeout * 1000):
            return b""
        try:
            with self._lock:
                data = self._socket.recv(2**18)
        except OSError:
            self._broken = True
            return None
        self._ended = not data
        return self._stdout(data) if data else None

    def _stdout(self, data: bytes) -> bytes:
        buffer = self._buffer
        buffer += data
        stdout = bytearray()
        while len(buffer) >= _MULTIPLEX.size:
            fd, size = _MULTIPLEX.unpack_from(buffer)
            if len(buffer) < (end := _MULTIPLEX.size + size):
                break
            if fd == 1:
                stdout += buffer[_MULTIPLEX.size : end]
            else:
                self._stderr = (self._stderr + buffer[_MULTIPLEX.size : end])[-2000:]
            del buffer[:end]
        return bytes(stdout)

    def write(self, data: bytes) -> None:
        try:
            with self._lock:
                if not self._broken:
                    self._socket.sendall(data)
        except OSError:
            self._broken = True

    def fate(self) -> SandboxLostError:
        actions = self._deaths.of(self.name)
        self._broken = True  # The container may have outlived its connection.
        if "kill" in actions:
            return SandboxLostError(
                "sandbox_stopped", "The sandbox's container was stopped or removed from outside."
            )
        if "oom" in actions:
            return out_of_memory()
        said = one_line(self._stderr.decode(errors="replace")[-300:], 300)
        return SandboxLostError("sandbox_lost", f"The sandbox was lost. {said}".strip())

    def disconnect(self) -> None:
        with self._lock:
            self._broken = True
            # The SDK ties the response to the socket, in a cycle that would hold it open.
            self._attached._response.close()
            self._socket.close()

    def close(self) -> None:
        exited = self._ended and not self._broken
        if not exited:  # One that has exited removes itself.
            remove_container(self._engine, self.name)
        self.disconnect()
        self._deaths.forget(self.name)


class _Deaths:
    """A dead container cannot be asked why, and the engine soon forgets, so we listen all along."""

    def __init__(self, engine: Engine, label: str) -> None:
        self._actions: dict[str, list[str]] = {}
        self._changed = threading.Condition()
        self._closed = False
        wanted = {"label": label, "type": "container", "event": ["kill", "oom", "die"]}
        with engine.explained():
            self._events = engine.api.events(filters=wanted, decode=True)
        threading.Thread(target=self._listen, args=(engine,), daemon=True).start()

    def _listen(self, engine: Engine) -> None:
        with suppress(SandboxLostError, ValueError, AttributeError), engine.explained():
            for event in self._events:
                with self._changed:
                    name = event["Actor"]["Attributes"]["name"]
                    self._actions.setdefault(name, []).append(event["Action"])
                    self._changed.notify_all()

    def of(self, name: str) -> list[str]:
        def seen(action: str) -> bool:
            return self._closed or action in self._actions.get(name, ())

        with self._changed:
            self._changed.wait_for(lambda: seen("die"), timeout=3)
            self._changed.wait_for(lambda: seen("kill"), timeout=0.3)  # It can follow the death.
            return self._actions.get(name, [])

    def forget(self, name: str) -> None:
        with self._changed:
            self._actions.pop(name, None)

    def close(self) -> None:
        self._closed = True
        with suppress(Exception):  # The SDK cannot close one over SSH, or twice.
            self._events.close()

"""The connection to Docker, and its errors in our words."""

import io
import re
import tarfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import docker
import requests
import urllib3
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, NotFound
from docker.utils import kwargs_from_env

from lightsage.backends.sandbox import start_timeout
from lightsage.backends.tls import accept_plain_authorities
from lightsage.core.errors import LightsageError, SandboxLostError, disk_full
from lightsage.core.settings import Settings
from lightsage.core.text import one_line

IMAGE_LABEL = "lightsage.image"
_BROKEN = (DockerException, OSError, urllib3.exceptions.HTTPError)
# Each in Docker's spelling and in Podman's.
_STEP = re.compile(r"Step \d|(?:\[\d+/\d+] )?STEP \d")
_CHATTER = (" --->", "Removing intermediate", "--> ")


class BuildError(Exception):
    """Holds the last lines of the build's output."""


class _Client(docker.APIClient):
    """Proxy and CA variables are not for the engine, even in the constructor's own request."""

    @property
    def trust_env(self) -> bool:
        return False

    @trust_env.setter
    def trust_env(self, _: bool) -> None:
        pass


class Engine:
    def __init__(self, settings: Settings) -> None:
        accept_plain_authorities()
        self.timeout = settings.start_timeout
        self.address = settings.get("DOCKER_HOST") or "the current context's address"
        try:
            self._options = _find(dict(settings.environ))
            self.address = self._options["base_url"]
            # The version is negotiated: new engines refuse old ones.
            self.api = self._connect(min(self.timeout, 20), "auto")
        except _BROKEN as error:
            raise self._unreachable(error) from None
        self.api.timeout = self.timeout

    def _connect(self, timeout: int | None, version: str) -> docker.APIClient:
        options = {**self._options, "timeout": timeout, "version": version}
        return _Client(**options)

    @cached_property
    def patient(self) -> docker.APIClient:
        """For pulls, builds and commits, which take as long as they take."""
        return self._connect(None, self.api.api_version)

    def close(self) -> None:
        for client in filter(None, (self.api, vars(self).get("patient"))):
            client.close()

    @cached_property
    def info(self) -> dict[str, Any]:
        with self.explained():
            return dict(self.api.info())

    @cached_property
    def architecture(self) -> str:
        with self.explained():
            return str(self.api.version()["Arch"])

    @cached_property
    def is_podman(self) -> bool:
        with self.explained():
            parts = self.api.version().get("Components") or ()
        return any(part["Name"] == "Podman Engine" for part in parts)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            cause = one_line(str(error.explanation or error), 400)
            if "no space left on device" in cause.lower():
                raise disk_full() from None
            raise SandboxLostError("docker_error", f"Docker answered: {cause}") from None
        except requests.Timeout, TimeoutError:
            raise start_timeout(self.timeout) from None
        except _BROKEN as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: BaseException) -> SandboxLostError:
        cause = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        remedy = "Start it, or set DOCKER_HOST."
        if isinstance(cause, PermissionError):
            remedy = "Add yourself to the docker group, or use rootless Docker."
        reason = one_line(getattr(cause, "strerror", None) or str(cause), 200)
        return SandboxLostError(
            "docker_unreachable", f"Docker is not reachable at {self.address} ({reason}).", remedy
        )

    def inspect(self, image: str) -> dict[str, Any] | None:
        with self.explained():
            try:
                return dict(self.api.inspect_image(image))  # type: ignore[no-untyped-call]
            except NotFound:
                return None

    def remove_image(self, tag: str) -> bool:
        """Never by force, so one that a container uses stays."""
        with suppress(SandboxLostError), self.explained():
            self.patient.remove_image(tag)
            return True
        return False

    def has_network(self, name: str) -> bool:
        with self.explained():
            return any(name in (network["Name"], network["Id"]) for network in self.api.networks())

    def pull(self, image: str) -> dict[str, Any]:
        try:
            steps = self.patient.pull(image, stream=True, decode=True)
            cause: object = next(filter(None, map(error_in, steps)), "it did not arrive")
        except _BROKEN as error:
            cause = getattr(error, "explanation", error)
        if found := self.inspect(image):
            return found
        raise LightsageError(
            "image_unavailable",
            f"Could not pull the image {image} for linux/{self.architecture}: "
            f"{one_line(str(cause), 300)}",
            "Check its name and `docker login`, or name a local image with --image.",
        )

    def build(
        self, tag: str, files: dict[str, bytes], args: dict[str, str], step: Callable[[str], None]
    ) -> None:
        output: deque[str] = deque(maxlen=6)
        with self.explained():
            for event in self.patient.build(
                fileobj=_archive(files),
                custom_context=True,
                tag=tag,
                buildargs=args,
                labels={IMAGE_LABEL: tag.partition(":")[0]},
                network_mode="host",
                forcerm=True,
                rm=True,
                decode=True,
            ):
                if error := error_in(event):
                    text = " ".join([*output, "" if output else error]).strip()
                    full = "no space left on device" in (text + error).lower()
                    raise disk_full() if full else BuildError(one_line(text[-600:], 600))
                line = event.get("stream", "").replace("\x1b[91m", "").replace("\x1b[0m", "")
                if _STEP.match(line):
                    output.clear()
                    step(one_line(line, 70))
                elif line.strip() and not line.startswith(_CHATTER):
                    output.append(line.strip())


def tags_of(image: dict[str, Any]) -> list[str]:
    """Podman puts a registry before even a local name."""
    tags = image.get("RepoTags") or ()
    return [re.sub(r"^(?:docker\.io/library|localhost)/", "", tag) for tag in tags]


def error_in(event: dict[str, Any]) -> str | None:
    """Newer engines drop the first of these."""
    return event.get("error") or (event.get("errorDetail") or {}).get("message")


def _find(environ: dict[str, str]) -> dict[str, Any]:
    """The engine that the `docker` command would use."""
    if environ.get("DOCKER_HOST"):
        return dict(kwargs_from_env(environment=environ))
    if found := ContextAPI.kwargs_from_context(environment=environ):
        return dict(found)
    raise DockerException("that context does not exist")


def _archive(files: dict[str, bytes]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mode = len(content), 0o755
            archive.addfile(info, io.BytesIO(content))
    buffer.seek(0)
    return buffer

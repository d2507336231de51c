"""Named servers. A profile holds the name of a key's variable, and never the key."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import ValidationError

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.core.urls import is_bare_url
from lightsage.inputs.files import read_text
from lightsage.models.base import Model
from lightsage.models.request import VARIABLE_NAME
from lightsage.models.team import KEY_PREFIX, RUN_PAGE, Connection

LOCAL = "local"


class _File(Model):
    version: int = 1
    profiles: list[Connection] = []


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _checked_url(url: str, flag: str, *, gets_key: bool) -> str:
    if not is_bare_url(url := url.strip()):
        remedy = "Write https://HOST or http://127.0.0.1:PORT, with no login, query or fragment."
        raise LightsageError("invalid_input", f"{flag} is not a server's address.", remedy)
    parts = urlsplit(url)
    if gets_key and parts.scheme == "http" and not _is_loopback(parts.hostname or ""):
        message = f"{flag}: a key goes over plain HTTP only to this machine."
        raise LightsageError("invalid_input", message, "Use https://.")
    return parts.geturl().rstrip("/")


def checked(connection: Connection) -> Connection:
    variable = connection.api_key_env
    if not VARIABLE_NAME.fullmatch(variable) or variable.startswith(KEY_PREFIX):
        message = "--api-key-env takes the name of a variable, and not its value."
        raise LightsageError("invalid_input", message, "Export the key, and pass that name.")
    connection.api_url = _checked_url(connection.api_url, "--api-url", gets_key=True)
    if connection.studio_url:
        connection.studio_url = _checked_url(connection.studio_url, "--studio-url", gets_key=False)
    return connection


class Connections:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = settings.home / "connections.json"

    def all(self) -> list[Connection]:
        if not self._settings.may_hold(self._path.name):
            return []
        try:
            return _File.model_validate_json(read_text(self._path, str(self._path))).profiles
        except ValidationError:
            raise LightsageError(
                "file", f"{self._path} is damaged.", "Mend or delete it."
            ) from None

    def get(self, name: str) -> Connection:
        known = {profile.name: profile for profile in self.all()}
        if name not in known:
            remedy = suggest(name, [*known, LOCAL], "Add it with `lightsage connections add`.")
            raise LightsageError("not_found", f"There is no connection {one_line(name)!r}.", remedy)
        return checked(known[name])

    def add(self, new: Connection) -> Connection:
        if not re.fullmatch(r"\w[\w.-]{0,63}", new.name) or new.name == LOCAL:
            message = f"A connection cannot be named {one_line(new.name)!r}."
            raise LightsageError("invalid_input", message, f"Use a plain word other than {LOCAL}.")
        with self._changing() as profiles:
            if any(profile.name == new.name for profile in profiles):
                message = f"There is already a connection {new.name}."
                raise LightsageError("name_taken", message, "Remove it first.")
            profiles.insert(0, checked(new))
        return new

    def remove(self, name: str) -> None:
        with self._changing() as profiles:
            profiles.remove(next((p for p in profiles if p.name == name), None) or self.get(name))

    @contextmanager
    def _changing(self) -> Iterator[list[Connection]]:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield (profiles := self.all())
                (draft := self._path.with_suffix(".new")).touch(0o600)
                draft.write_text(_File(profiles=profiles).model_dump_json(indent=2), "utf-8")
                draft.replace(self._path)
        except OSError as error:
            message = f"{self._path} cannot be written: {error.strerror}."
            raise LightsageError("file", message, "Check LIGHTSAGE_HOME.") from None

    def of_page(self, url: str, chosen: Connection | None) -> tuple[Connection, str]:
        """For a pasted address of a run's page: its connection, and the run's id."""
        site, found, rest = url.partition(RUN_PAGE)
        run_id = re.split("[/?#]", rest)[0]
        fitting = [
            profile
            for profile in ([chosen] if chosen else self.all())
            if site.lower() in (profile.api_url.lower(), (profile.studio_url or "").lower())
        ]
        if not found or not run_id or len(fitting) != 1:
            count = "more than one connection" if found and fitting[1:] else "no connection"
            message = f"That address is a run's page on {count} of yours."
            raise LightsageError("invalid_input", message, "Pass the run's id, with --connection.")
        return checked(fitting[0]), run_id

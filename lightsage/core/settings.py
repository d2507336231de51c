"""What the environment says. Read once, and passed down."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_data_path

from lightsage.core.errors import LightsageError

DEFAULT_PROJECT = "default"
REGISTRY = "LIGHTSAGE_REGISTRY"


@dataclass(frozen=True)
class Settings:
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    project: str = DEFAULT_PROJECT
    remote: bool = False
    """The caller is not on this machine, and may reach nothing of it."""
    shared: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """What is slow to open, for every copy of these settings."""

    def may_hold(self, name: str) -> bool:
        """Unlike `Path.exists`, it takes no unreadable home for an empty one."""
        try:
            (self.home / name).stat()
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
        return True

    def for_project(self, project: str) -> Settings:
        return replace(self, project=project, remote=True)

    def words(self, name: str) -> list[str]:
        return (self.get(name) or "").replace(",", " ").split()

    def get(self, name: str) -> str | None:
        """A variable's value; a blank one counts as unset, as CI systems leave them."""
        return self.environ.get(name, "").strip() or None

    @property
    def home(self) -> Path:
        home = self.get("LIGHTSAGE_HOME")
        return Path(home).expanduser().absolute() if home else user_data_path("lightsage")

    @property
    def home_id(self) -> str:
        """Tells this store's containers from those of another on the same engine."""
        place = os.fsencode(f"{os.uname().nodename}:{self.home.resolve()}")
        return hashlib.sha256(place).hexdigest()[:16]

    @property
    def backend(self) -> Literal["docker", "kubernetes"]:
        if (name := (self.get("LIGHTSAGE_BACKEND") or "docker").lower()) not in (
            "docker",
            "kubernetes",
        ):
            message = "LIGHTSAGE_BACKEND names no back end."
            raise LightsageError("invalid_setting", message, "Set it to docker or kubernetes.")
        return "docker" if name == "docker" else "kubernetes"

    @property
    def registry(self) -> str | None:
        """With no host, Docker would push a private repository's files to its public hub."""
        name = (self.get(REGISTRY) or "").removeprefix("https://").rstrip("/")
        if name and not re.fullmatch(r"(?:localhost|[\w-]+[.:][\w.:-]+)(?:/[a-z0-9._-]+)+", name):
            message = f"{REGISTRY} is not HOST/REPOSITORY, in small letters and with no tag."
            raise LightsageError("invalid_setting", message, "Write registry.example.com/evals.")
        return name or None

    @property
    def start_timeout(self) -> int:
        return self._number("LIGHTSAGE_START_TIMEOUT", 120)

    @property
    def lease_seconds(self) -> int:
        return self._number("LIGHTSAGE_LEASE_SECONDS", 30)

    @property
    def suite_timeout(self) -> int:
        return self._number("LIGHTSAGE_SUITE_TIMEOUT", 1800)

    @property
    def max_memory(self) -> int:
        """For a remote user's sandbox."""
        return max(self._number("LIGHTSAGE_MAX_MEMORY_GB", 16), 8) * 2**30

    def _number(self, name: str, default: int) -> int:
        given = self.get(name) or str(default)
        if not given.isdecimal() or not 0 < int(given) <= 86400:
            raise LightsageError(
                "invalid_setting",
                f"{name} is not a whole number in range.",
                "Set it to a whole number from 1 to 86400, or unset it.",
            )
        return int(given)

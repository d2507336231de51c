"""What the environment says. Read once, and passed down."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from lightsage.core.errors import LightsageError


@dataclass(frozen=True)
class Settings:
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)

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
    def start_timeout(self) -> int:
        seconds = self.get("LIGHTSAGE_START_TIMEOUT") or "120"
        if not seconds.isdecimal() or not 0 < int(seconds) <= 86400:
            raise LightsageError(
                "invalid_setting",
                "LIGHTSAGE_START_TIMEOUT is not a number of seconds.",
                "Set it to a whole number from 1 to 86400, or unset it.",
            )
        return int(seconds)

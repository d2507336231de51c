"""Where a request's values were written, so that a fault can point at them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from lightsage.core.errors import LightsageError
from lightsage.core.text import one_line

Place = tuple[str | int, ...]
_PLURAL_FLAGS = ("runs", "cpus", "check_files")


def flag(key: str) -> str:
    """`setup_commands` is given as `--setup-command`."""
    return "--" + (key if key in _PLURAL_FLAGS else key.removesuffix("s")).replace("_", "-")


@dataclass
class Origin:
    label: str = ""
    """Empty for flags."""
    file: Path | None = None
    lines: dict[Place, int] = field(default_factory=dict)
    items: dict[Place, str] = field(default_factory=dict)
    """Names for the items of a list that came from somewhere else again."""
    remote: bool = False
    """It came over HTTP, and may name no file of this machine."""

    @property
    def scope(self) -> str | None:
        """With its name, this tells the eval of one file from that of another."""
        if not self.file:
            return None
        return "remote" if self.remote else str(self.file.resolve())

    def path(self, given: str) -> Path:
        """A path in a file is relative to that file."""
        if self.remote:
            message = f"{one_line(given)} names a file, and a server reads none of its own for you."
            raise LightsageError("file", message, "Send its content; the CLI does that.")
        return (self.file.parent if self.file else Path()) / os.path.expanduser(
            given.replace("\0", "?")
        )

    def name(self, *place: str | int) -> str:
        inside = place[2:]
        if not (head := self.items.get(place[:2])):
            inside = place[1:]
            head = self._head(place)
        words = [f"number {p + 1}" if isinstance(p, int) else one_line(p, 60) for p in inside]
        return " ".join([head, *words])

    def _head(self, place: Place) -> str:
        key = one_line(str(place[0]), 60)
        if not self.label:
            return flag(key)
        lines = (self.lines.get(place[:size]) for size in range(len(place), 0, -1))
        line = next(filter(None, lines), None)
        return f"{self.label}, line {line}: {key}" if line else f"{self.label}: {key}"

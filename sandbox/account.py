"""The image's own user, whom every command runs as."""

from __future__ import annotations

import os

_SPARE_HOME = "/home/lightsage"


class Account:
    """Reads Docker's `user[:group]` from the files: NSS would load the image's libraries."""

    def __init__(self, spec: str, home: str | None) -> None:
        user, _, group = spec.partition(":")
        user = user or "0"
        entry = _find(_table("/etc/passwd", 7), user)
        if entry is None and not user.isdigit():
            raise LookupError(f"the image's user {user} is not in its /etc/passwd")
        self.name = entry[0] if entry else user
        self.uid = int(entry[2] if entry else user)
        self.gid = int(entry[3]) if entry else 0
        groups = _table("/etc/group", 4)
        if group:
            named = _find(groups, group)
            self.gid = int(named[2] if named else group)
        self.groups = [int(row[2]) for row in groups if self.name in row[3].split(",")]
        self.home = home or (entry[5] if entry else _SPARE_HOME)
        # Harnesses refuse to start without a home that they can write to.
        if not self._can_write(self.home):
            self.home = _SPARE_HOME
            self.own_folder(self.home)

    def _can_write(self, folder: str) -> bool:
        if not os.path.isdir(folder):
            return False
        info = os.stat(folder)
        shared = 0o022 if info.st_gid == self.gid else 0o002
        return self.uid in (0, info.st_uid) or bool(info.st_mode & shared)

    def own_folder(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        if os.stat(folder).st_uid != self.uid:
            os.chown(folder, self.uid, self.gid)

    def become(self) -> None:
        os.setgroups([self.gid, *self.groups])
        os.setgid(self.gid)
        os.setuid(self.uid)


def _table(path: str, columns: int) -> list[list[str]]:
    if not os.path.exists(path):
        return []
    with open(path, errors="replace") as lines:
        rows = [line.rstrip("\n").split(":") for line in lines]
    return [row for row in rows if len(row) == columns and row[2].isdigit()]


def _find(rows: list[list[str]], name_or_id: str) -> list[str] | None:
    return next((row for row in rows if name_or_id in (row[0], row[2])), None)

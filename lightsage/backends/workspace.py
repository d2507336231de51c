"""A folder on this machine as a tar stream for the workspace."""

import os
import shutil
import stat
import subprocess
import tarfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pathspec import GitIgnoreSpec
from pydantic import SecretStr

from lightsage.backends.sandbox import Owner
from lightsage.core.errors import AttemptError

_CHUNK = 2**20
# Shorter values are placeholders for servers that need no key, and occur in any source tree.
_SHORTEST_KEY = 16
Rules = list[tuple[Path, GitIgnoreSpec]]


def archive(
    folder: Path,
    owner: Owner,
    keys: list[tuple[str, SecretStr]],
    leave_out: set[Path] | None,
    prefix: str = "",
) -> Iterator[bytes]:
    """Streamed, so that no copy of the folder is written or held. Links stay links.

    With no `leave_out`, nothing is, not even what git ignores.
    """
    banned = {k.get_secret_value().encode(): name for name, k in keys if len(k) >= _SHORTEST_KEY}
    try:
        whole = ((path, path.lstat()) for path in folder.rglob("*"))
        entries = whole if leave_out is None else _Tree(folder, leave_out).entries(folder, [])
        for path, info in chain([(folder, folder.stat())] if prefix else [], entries):
            entry = tarfile.TarInfo(str(prefix / path.relative_to(folder)))
            entry.mode, entry.mtime = stat.S_IMODE(info.st_mode) | 0o600, int(info.st_mtime)
            entry.uid, entry.gid = owner.uid, owner.gid
            if stat.S_ISDIR(info.st_mode):
                entry.type = tarfile.DIRTYPE
            elif stat.S_ISLNK(info.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
            elif stat.S_ISREG(info.st_mode):
                entry.size = info.st_size
            else:
                continue
            yield entry.tobuf(errors="surrogateescape")
            if entry.size:
                yield from _content(path, entry.size, banned)
    except OSError as error:
        raise AttemptError(
            "install",
            "repository_unreadable",
            f"Could not read {error.filename} in the repository: {error.strerror}.",
            "Make it readable, or list it in a .gitignore.",
        ) from None
    yield bytes(2 * tarfile.BLOCKSIZE)


class _Tree:
    """The .gitignore files hold in any folder. In a work tree, git knows of more rules."""

    def __init__(self, root: Path, leave_out: set[Path]) -> None:
        self._left_out = {*leave_out, *_ignored_by_git(root, "--others", "--directory")}
        tracked = _ignored_by_git(root, "--cached")
        self._tracked = {path for file in tracked for path in (file, *file.parents)}

    def entries(self, folder: Path, rules: Rules) -> Iterator[tuple[Path, os.stat_result]]:
        if (ignore := folder / ".gitignore").is_file():
            lines = ignore.read_text("utf-8-sig", "surrogateescape").splitlines()
            rules = [(folder, GitIgnoreSpec.from_lines(filter(_is_pattern, lines))), *rules]
        for path in sorted(folder.iterdir()):
            info = path.lstat()
            is_folder = stat.S_ISDIR(info.st_mode)
            # .git holds the remote's credentials, and perhaps the task's solution.
            if path.name == ".git" or path in self._left_out:
                continue
            if path in self._tracked or not _ignored(path, is_folder, rules):
                yield path, info
                if is_folder:
                    yield from self.entries(path, rules)


def _ignored_by_git(folder: Path, *which: str) -> list[Path]:
    if not shutil.which("git") or not folder.is_dir():
        return []
    command = ["git", "ls-files", "-z", "--ignored", "--exclude-standard", *which]
    listed = subprocess.run(command, cwd=folder, capture_output=True).stdout
    return [folder / os.fsdecode(name) for name in listed.split(b"\0") if name]


def tracked_path(file: Path) -> Path | None:
    """Its path in the repository that it is committed to."""
    command = ["git", "--literal-pathspecs", "ls-files", "-z", "--full-name", "--", file.name]
    listed = subprocess.run(command, cwd=file.parent, capture_output=True).stdout
    return Path(os.fsdecode(listed.split(b"\0")[0])) if listed else None


def _is_pattern(line: str) -> bool:
    """Git passes over a line that it cannot read."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def _ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    for folder, spec in rules:
        relative = str(path)[len(str(folder)) + 1 :] + ("/" if is_folder else "")
        if (verdict := spec.check_file(relative).include) is not None:
            return verdict
    return False


def _content(path: Path, size: int, banned: dict[bytes, str]) -> Iterator[bytes]:
    overlap = b""
    with path.open("rb") as file:
        for offset in range(0, size, _CHUNK):
            wanted = min(_CHUNK, size - offset)
            if len(chunk := file.read(wanted)) < wanted:
                raise OSError(0, "it changed while it was being read", str(path))
            if name := next((banned[key] for key in banned if key in overlap + chunk), None):
                raise AttemptError(
                    "install",
                    "key_in_repository",
                    f"{path} holds the value of {name}, which must not enter a sandbox.",
                    "Remove it from the file, or list the file in a .gitignore.",
                )
            overlap = chunk[-1024:]
            yield chunk
    if padding := -size % tarfile.BLOCKSIZE:
        yield bytes(padding)

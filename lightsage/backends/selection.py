"""Which of a folder's files go into a sandbox: those that git would take, less any `.env`."""

import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from lightsage.core.text import one_line

Entries = Iterator[tuple[Path, os.stat_result]]
_Rules = list[tuple[Path, GitIgnoreSpec]]
# Nothing would mask what the agent read in these.
_ENV_FILES = GitIgnoreSpec.from_lines(
    [".env", ".env.*", ".envrc", "!*.example", "!*.sample", "!*.template", "!*.dist"]
)
_TRACKED_ENV_FILES = ("--recurse-submodules", "--", ":(glob)**/.env*")


@dataclass
class Selection:
    hidden: set[Path]
    tell: Callable[[str], None]

    def entries(self, folder: Path) -> Entries:
        return _Tree(folder, self).entries(folder, [])


class _Tree:
    """The .gitignore files hold in any folder. In a work tree, git knows of more rules."""

    def __init__(self, root: Path, selection: Selection) -> None:
        self._tell = selection.tell
        self._left_out = {*selection.hidden, *_ignored_by_git(root, "--others", "--directory")}
        tracked = _ignored_by_git(root, "--cached") + _listed(root, *_TRACKED_ENV_FILES)
        self._tracked = {path for file in tracked for path in (file, *file.parents)}

    def entries(self, folder: Path, rules: _Rules) -> Entries:
        if (ignore := folder / ".gitignore").is_file():
            lines = ignore.read_text("utf-8-sig", "surrogateescape").splitlines()
            rules = [(folder, GitIgnoreSpec.from_lines(filter(_is_pattern, lines))), *rules]
        for path in sorted(folder.iterdir()):
            info = path.lstat()
            is_folder = stat.S_ISDIR(info.st_mode)
            # .git holds the remote's credentials, and perhaps the task's solution.
            if path.name == ".git" or path in self._left_out:
                continue
            if path in self._tracked or not self._ignored(path, is_folder, rules):
                yield path, info
                if is_folder:
                    yield from self.entries(path, rules)

    def _ignored(self, path: Path, is_folder: bool, rules: _Rules) -> bool:
        is_env_file = not is_folder and _ENV_FILES.match_file(path.name)
        for folder, spec in rules:
            relative = str(path)[len(str(folder)) + 1 :] + ("/" if is_folder else "")
            if (found := spec.check_file(relative)).index is None:
                continue
            # `!/app/` takes a folder back in, and says nothing of the env files in it.
            if (
                found.include
                or not is_env_file
                or ".env" in str(spec.patterns[found.index].pattern)
            ):
                return bool(found.include)
        if not is_env_file:
            return False
        self._tell(
            f"Leaving out {one_line(str(path), 200)}, which may hold secrets. Pass them with "
            f"--env-file. To copy it, commit it or add !{one_line(path.name)} to a .gitignore."
        )
        return True


def _ignored_by_git(folder: Path, *which: str) -> list[Path]:
    return _listed(folder, "--ignored", "--exclude-standard", *which)


def _listed(folder: Path, *options: str) -> list[Path]:
    if not shutil.which("git") or not folder.is_dir():
        return []
    command = ["git", "ls-files", "-z", *options]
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

"""Fetches one commit's files with this machine's git, and so with the user's own logins."""

import os
import posixpath
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lightsage.core.errors import AttemptError, CancelledError
from lightsage.core.text import one_line

_GITLINK = "160000"
_MAX_NESTING = 5
_SITE = re.compile(r"(\w+://[^/]*|[^:]*:|)(.*)", re.DOTALL)
_EVERYTHING = ("+refs/heads/*:refs/heads/*", "+HEAD:refs/heads/lightsage-head")
# It reads the login from the environment, since a URL's would show in `ps`.
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$LOGIN_USER" "$LOGIN_PASSWORD"; }; f'
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


@dataclass
class Git:
    timeout: float
    cancel: threading.Event
    environ: Mapping[str, str]

    def fetch(self, source: str, folder: Path) -> str:
        """Put the files of `URL#ref` in `folder`, with no history. Returns the commit."""
        url, _, ref = source.partition("#")
        return self._fetch(*_without_login(url, self.environ), ref or "HEAD", folder, 0)

    def commit_all(self, folder: Path) -> None:
        """A history of one commit, so that the agent can use git and learn nothing from it."""
        env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        author = ["-c", "user.name=Developer", "-c", "user.email=developer@example.com"]
        self._run(folder, env, "init", "-q", "--template=", "--initial-branch=main")
        self._run(folder, env, "add", "--all", "--force")
        commit = ["-c", "gc.auto=0", "commit", "-q", "--allow-empty", "-m", "Initial commit"]
        self._run(folder, env, *author, *commit)

    def _fetch(self, url: str, env: dict[str, str], ref: str, folder: Path, depth: int) -> str:
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as store:

            def git(*arguments: str) -> str:
                places = {"GIT_DIR": store, "GIT_WORK_TREE": str(folder)}
                return self._run(folder, env | places, *arguments)

            git("init", "-q", "--template=")
            try:
                git("fetch", "-q", "--depth=1", "--no-tags", "--", url, ref)
                revision = "FETCH_HEAD"
            except AttemptError:  # A short commit id, or a server that gives only whole histories.
                git("fetch", "-q", "--update-head-ok", "--tags", "--", url, *_EVERYTHING)
                revision = "lightsage-head" if ref == "HEAD" else ref
            try:
                commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
            except AttemptError:
                raise _failed(f"it has no branch, tag or commit {one_line(ref)}") from None
            git("-c", "core.autocrlf=false", "read-tree", "--reset", "-u", commit := commit.strip())
            entries = (line.partition("\t") for line in git("ls-tree", "-rz", commit).split("\0"))
            links = {path: info.split()[2] for info, _, path in entries if info[:6] == _GITLINK}
            if links and depth < _MAX_NESTING and (folder / ".gitmodules").is_file():
                listed = git("config", "--blob", f"{commit}:.gitmodules", "--list", "-z")
                for path, inner in _submodules(listed, url, links).items():
                    # A tree can name one path twice, the second time as a link to anywhere.
                    if (folder / path).resolve() != folder.resolve() / path:
                        raise _failed(f"its submodule {one_line(path)} leads out of it")
                    self._fetch(inner, env, links[path], folder / path, depth + 1)
        return commit

    def _run(self, folder: Path, env: dict[str, str], *arguments: str) -> str:
        own = {k: v for k, v in self.environ.items() if k not in _OF_ANOTHER_REPOSITORY}
        with subprocess.Popen(
            ["git", *arguments],
            cwd=folder,
            env=own | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"} | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # With no terminal, ssh cannot wait for an answer.
        ) as process:
            for _ in range(int(self.timeout * 10) + 1):
                with suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=0.1)
                    if process.returncode:
                        raise _failed(one_line(errors.decode(errors="replace"), 400))
                    return os.fsdecode(output)
                if self.cancel.is_set():
                    break
            os.killpg(process.pid, signal.SIGKILL)
        raise CancelledError if self.cancel.is_set() else _failed("it ran past --command-timeout")


def _failed(cause: str) -> AttemptError:
    return AttemptError("install", "git_failed", cause.rstrip("."))


def _without_login(url: str, environ: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    if not url.lower().startswith(("http://", "https://")) or "@" not in urlsplit(url).netloc:
        return url, {}
    parts = urlsplit(url)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    key = f"credential.{bare.scheme}://{bare.netloc}.helper"
    env = {"LOGIN_USER": unquote(parts.username or "")}
    env["LOGIN_PASSWORD"] = unquote(parts.password or "")
    # The blank one turns the user's own helpers off, which would store this login.
    first = int(environ.get("GIT_CONFIG_COUNT") or 0)
    for number, value in enumerate(("", _HELPER), first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return bare.geturl(), env | {"GIT_CONFIG_COUNT": str(first + 2)}


def _submodules(listed: str, parent: str, links: dict[str, str]) -> dict[str, str]:
    """The URL for each path. A repository on a server may not name one on this machine."""
    settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
    found = {}
    for key, path in settings.items():
        if key.endswith(".path") and path in links:
            url = settings.get(key.removesuffix("path") + "url", "")
            if url.startswith(("./", "../")):
                site, inside = _SITE.fullmatch(parent).groups()  # type: ignore[union-attr]
                url = site + posixpath.normpath(f"{inside}/{url}")
            elif not url.startswith(("https://", "http://", "ssh://", "git@")):
                raise _failed(f"its submodule {one_line(path)} is not on a server")
            found[path] = url
    return found

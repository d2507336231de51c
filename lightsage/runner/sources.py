"""Brings the repository, the skills and a CLI's source into the run's image."""

import filecmp
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lightsage.backends.docker import DockerBackend
from lightsage.backends.git import Git
from lightsage.backends.sandbox import Sandbox
from lightsage.backends.selection import Selection, tracked_path
from lightsage.backends.workspace import archive
from lightsage.core.errors import AttemptError, LightsageError
from lightsage.core.ids import is_upload
from lightsage.core.text import one_line
from lightsage.inputs.files import content_mark
from lightsage.inputs.library import is_url
from lightsage.inputs.skills import skills_in
from lightsage.inputs.uploaded import folder_of
from lightsage.models.mcp import filled_text
from lightsage.runner.confinement import git_environment
from lightsage.runner.context import RunContext
from lightsage.sandbox import CLI_SOURCE, SKILLS, WORKSPACE


class Sources:
    def __init__(self, context: RunContext, backend: DockerBackend, sandbox: Sandbox) -> None:
        self._backend = backend
        self._context = context
        self._sandbox = sandbox
        self._plan = plan = context.plan
        self._hidden = {plan.settings.home.resolve(), *map(Path, plan.request.hidden_files)}
        self._check_folder = [Path(folder) for folder in [plan.request.check_files] if folder]
        self._hidden.update(self._check_folder)

    def bring(self) -> None:
        request, notes = self._plan.request, self._context.notes
        if request.repository:
            notes.step("Copying the repository")
            self._repository(request.repository)
        if request.cli_source:
            notes.step("Copying the CLI's source")
            self._bring_folder(request.cli_source, CLI_SOURCE)
        seen: set[str] = set()
        for source in request.skills:
            notes.step("Copying a skill")
            self._skills(source, seen)

    def _bring_folder(self, source: str, target: str) -> None:
        with folder_of(source, self._plan.settings) as folder:
            for path in self._own_files(folder) if is_upload(source) else ():
                path.unlink()
            self._upload(folder, target, self._selection(source))

    def _selection(self, source: str) -> Selection | None:
        """None for what came from elsewhere, where even asking git could run its author's code."""
        return Selection(self._hidden, self._context.notes.note) if source.startswith("/") else None

    def _git(self, environ: Mapping[str, str]) -> Git:
        return Git(self._plan.request.command_timeout, self._context.cancel, environ)

    def _repository(self, source: str) -> None:
        if not is_url(source):
            self._bring_folder(source, WORKSPACE)
            return
        context = self._context
        if context.commit:  # The branch may have moved since the run began.
            source = f"{source.partition('#')[0]}#{context.commit}"
        with self._fetched(source) as (folder, commit):
            context.store.lifecycle.record_commit(context.run_id, commit)
            self._git(self._plan.settings.environ).commit_all(folder)
            self._upload(folder, WORKSPACE, None)

    def _skills(self, source: str, seen: set[str]) -> None:
        if source.startswith("/") or is_upload(source):
            with folder_of(source, self._plan.settings) as folder:
                self._upload_skills(folder, source, seen)
            return
        path, _, ref = source.partition("#")
        url = source if is_url(source) else f"https://github.com/{path}.git#{ref}"
        with self._fetched(url) as (folder, _):
            self._upload_skills(folder, path, seen)

    def _upload_skills(self, folder: Path, source: str, seen: set[str]) -> None:
        label = one_line(self._context.masker.text(source), 200)
        try:
            found = skills_in(folder, label, Path(source).name.removesuffix(".git"))
        except LightsageError as error:
            raise AttemptError("install", error.code, error.message, error.remedy) from None
        if twice := seen & found.keys():
            raise AttemptError("install", "skill_twice", f"Two skills are named {min(twice)}.")
        seen.update(found)
        for name, own in found.items():
            self._upload(own, f"{SKILLS}/{name}", self._selection(source))

    @contextmanager
    def _fetched(self, source: str) -> Iterator[tuple[Path, str]]:
        with tempfile.TemporaryDirectory() as parent:
            folder = Path(parent, "files").resolve()
            try:
                with git_environment(self._plan.settings) as environ:
                    url = filled_text(source, self._plan.environment())
                    commit = self._git(environ).fetch(url, folder)
            except AttemptError as error:
                shown = one_line(self._context.masker.text(source), 200)
                remedy = "For a private one, log in with git, or write https://USER:${TOKEN}@HOST/."
                message = f"Could not fetch {shown}: {error.message}."
                raise AttemptError("install", error.code, message, remedy) from None
            for path in self._own_files(folder):
                self._context.notes.step(f"Leaving out the eval's own {path.relative_to(folder)}")
                path.unlink()
            yield folder, commit

    def _own_files(self, folder: Path) -> list[Path]:
        if not self._plan.settings.remote:
            return list(_copies(self._hidden, self._check_folder, folder))
        marks = set(self._plan.request.hidden_files)
        sizes = {mark.partition(":")[0] for mark in marks} - {"0"}
        files = (
            (p for p in folder.rglob("*") if p.is_file() and not p.is_symlink()) if marks else ()
        )
        return [
            path
            for path in files
            if str(path.relative_to(folder)) in marks
            or (str(path.stat().st_size) in sizes and content_mark(path) in marks)
        ]

    def _upload(self, folder: Path, target: str, selection: Selection | None) -> None:
        base, prefix = (target, "") if target == WORKSPACE else ("/", target[1:])
        files = archive(folder, self._sandbox.owner, self._plan.provider_keys, selection, prefix)
        self._backend.upload(self._sandbox.stream, base, files)


def _copies(hidden: set[Path], check_folder: list[Path], folder: Path) -> Iterator[Path]:
    """The eval may live in the repository that was fetched: at the same path, or the same bytes."""
    files = [file for file in hidden if file.is_file() and file.stat().st_size]
    # By path alone: the same bytes may also be a test that the agent is meant to have.
    checks = [file for own in check_folder for file in own.rglob("*") if file.is_file()]
    paths = {folder / inside for inside in map(tracked_path, files + checks) if inside}
    for path in list(folder.rglob("*")) if files or paths else ():
        is_file = path.is_file() and not path.is_symlink()
        if is_file and (path in paths or any(filecmp.cmp(path, f, shallow=False) for f in files)):
            yield path

"""The files of `--check-files`: read once a run, and kept out of every image."""

import io
import os
import stat
import tarfile
from pathlib import Path
from typing import NamedTuple

from lightsage.backends.sandbox import Owner
from lightsage.core.errors import AttemptError, LightsageError
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.inputs.faults import Faults
from lightsage.inputs.secrets import Secrets, provider_secrets
from lightsage.models.request import MAX_REQUEST_BYTES, EvalRequest
lazy from lightsage.backends.workspace import archive
lazy from lightsage.inputs.uploaded import folder_of

_LEFT_OUT = {".git", "__pycache__"}


class CheckFile(NamedTuple):
    path: str
    mode: int
    content: bytes


def read_check_files(request: EvalRequest, settings: Settings, faults: Faults) -> list[CheckFile]:
    if request.check_files and not request.setup_only:
        with faults.caught_at("check_files"), folder_of(request.check_files, settings) as folder:
            return _read(request, folder, provider_secrets(settings), faults)
    return []


def _read(request: EvalRequest, folder: Path, keys: Secrets, faults: Faults) -> list[CheckFile]:
    def fault(what: str, remedy: str) -> LightsageError:
        return LightsageError(
            "file", f"--check-files: {one_line(str(request.check_files), 200)} {what}.", remedy
        )

    if not folder.is_dir():
        raise fault("is not a folder", "Name a folder that is laid out like the workspace.")
    if request.repository and Path(request.repository).is_relative_to(folder):
        raise fault("holds the repository, so it would undo the agent's work", "Keep them apart.")
    if not request.is_checked and not faults.fields & {"checks", "prompts"}:
        raise fault("is for checks, and there is none", "Add a --check that uses its files.")
    data = io.BytesIO()
    try:
        for chunk in archive(folder, Owner(uid=0, gid=0), keys, None):
            if data.tell() + data.write(chunk) > MAX_REQUEST_BYTES:
                raise fault("is over the limit of 64 MB", "Put large data in the repository.")
    except AttemptError as error:
        raise fault(f"cannot be used: {error.message.rstrip('.')}", "Mend or move it.") from None
    data.seek(0)
    with tarfile.open(fileobj=data) as tar:
        kept = [e for e in tar if not e.isdir() and not _LEFT_OUT & set(e.name.split("/"))]
        files = [_file(tar, entry) for entry in kept]
    for link in (entry for entry in kept if entry.issym()):
        target = os.path.normpath(os.path.join(os.path.dirname(link.name), link.linkname))
        if target.startswith(("/", "../")):
            raise fault(f"has a link, {one_line(link.name)}, that leads out", "Copy its target in.")
    if not files:
        raise fault("holds no file", "Check the path.")
    return files


def _file(tar: tarfile.TarFile, entry: tarfile.TarInfo) -> CheckFile:
    if entry.issym():
        target = entry.linkname.encode(errors="surrogateescape")
        return CheckFile(entry.name, stat.S_IFLNK, target)
    content = tar.extractfile(entry)
    assert content
    return CheckFile(entry.name, stat.S_IFREG | entry.mode, content.read())

"""Puts files into a workspace: those of checks, or those that an attempt changed."""

from __future__ import annotations

import os
import shutil
import stat

from . import WORKSPACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .account import Account


def place(account: Account, relative: str, mode: int | None, content: bytes) -> None:
    """With no `mode`, the file was deleted."""
    *folders, name = relative.split("/")
    folder = WORKSPACE
    for part in folders:
        folder = f"{folder}/{part}"
        if mode is not None and not _is_own_folder(folder):
            if os.path.lexists(folder):  # The agent may have left a file or a link in its place.
                os.unlink(folder)
            account.own_folder(folder)
    path = f"{folder}/{name}"
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    if mode is None:
        return
    if stat.S_ISLNK(mode):
        os.symlink(content, os.fsencode(path))
    else:
        with open(path, "wb") as file:
            file.write(content)
        os.chmod(path, stat.S_IMODE(mode))
    os.lchown(path, account.uid, account.gid)


def _is_own_folder(path: str) -> bool:
    return os.path.isdir(path) and os.path.realpath(path).startswith(f"{WORKSPACE}/")

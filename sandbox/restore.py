"""Puts an attempt's changed files back into a workspace."""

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
        if mode is not None and not os.path.isdir(folder):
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

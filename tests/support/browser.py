"""Finds a Chromium for Playwright to drive, and installs one where there is none."""

import fcntl
import platform
import shutil
import subprocess
import sys

from with_docker import install, may_install


def find_browser():
    """None stands for Playwright's own."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Ubuntu's package is only a pointer to a snap.
        if (
            not _installed()
            and may_install()
            and platform.freedesktop_os_release()["ID"] == "debian"
        ):
            install("chromium", "fonts-dejavu-core")
        if not _installed():
            subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    return _installed()


def _installed():
    return shutil.which("chromium") or shutil.which("google-chrome")

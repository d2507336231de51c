"""Finds the programs that tests need, and installs those that are missing."""

import fcntl
import platform
import shutil
import subprocess
import sys

from with_docker import install, may_install


def install_on_debian(is_there, *packages):
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_there() and may_install():
            install(*packages)


def find_browser():
    """None stands for Playwright's own."""
    # Ubuntu's package is only a pointer to a snap.
    if may_install() and platform.freedesktop_os_release()["ID"] == "debian":
        install_on_debian(_chromium, "chromium", "fonts-dejavu-core")
    if not _chromium():
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    return _chromium()


def _chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")

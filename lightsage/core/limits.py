"""This process's own limits."""

import ctypes
import resource
from contextlib import suppress

_M_ARENA_MAX = -8


def raise_descriptor_limit() -> None:
    """Each attempt holds a few, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def share_one_heap() -> None:
    """Or glibc keeps what a thread has freed for that thread alone, and their peaks add up."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)

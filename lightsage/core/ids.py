"""Ids and time stamps."""

import re
import secrets
from datetime import UTC, datetime

ANY_RUN = "-"
"""Stands for no run in particular: that of the attempt that is named, or all."""


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def now() -> datetime:
    return datetime.now(UTC)


def stamp(moment: datetime) -> str:
    """As JavaScript writes one, which the suites' protocol follows."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def is_id(text: str, prefix: str = "[a-z]+") -> bool:
    """Loosely, so that a mistyped id is not taken for a command or a folder."""
    return re.fullmatch(rf"{prefix}_[0-9][0-9a-z]*|{prefix}_[0-9a-f]{{6,}}", text) is not None


def names_a_run(text: str) -> bool:
    """Where a file could stand too."""
    uuid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    return re.fullmatch(f"latest|run_[0-9a-z]+|{uuid}", text.strip()) is not None


def is_upload(text: str) -> bool:
    return re.fullmatch(r"upload_[0-9a-f]{32}", text) is not None

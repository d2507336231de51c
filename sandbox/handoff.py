"""The `$LIGHTSAGE_ENV` file, through which a setup command sets later commands' variables."""

from __future__ import annotations

import os

from . import HANDOFF

_LIMIT = 120 * 1024


def take() -> tuple[dict[str, str], str | None]:
    """Empty the file. Return its values, and what is wrong with it, without quoting it."""
    if not os.path.isfile(HANDOFF):
        return {}, None
    with open(HANDOFF, "r+b") as file:
        data = file.read(_LIMIT + 1)
        file.truncate(0)
    values, fault = parse(data.decode("utf-8-sig", "replace"))
    return values, f"it is over {_LIMIT // 1024} KB" if len(data) > _LIMIT else fault


def parse(text: str) -> tuple[dict[str, str], str | None]:
    values = {}
    fault = None
    for number, line in enumerate(text.split("\n"), 1):
        line = line.removesuffix("\r").lstrip().removeprefix("export ")
        if not line.strip() or line.startswith("#"):
            continue
        name, equals, value = line.partition("=")
        if equals and name.isascii() and name.isidentifier() and "\0" not in value:
            values[name] = value
        else:
            fault = fault or f"line {number} is not NAME=VALUE"
    return values, fault

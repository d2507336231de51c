"""Finds the `Evals` of a module that the user names."""

import sys
import traceback
from importlib import import_module
from pathlib import Path

from lightsage.application.evals import Evals
from lightsage.core.errors import LightsageError
from lightsage.core.text import one_line

_REMEDY = "Name a module or a .py file that makes a lightsage.application.Evals, or MODULE:NAME."


def load(entry: str, export: str | None) -> Evals:
    """`entry` is MODULE or FILE.py, either of which may end in `:NAME`."""
    name, _, variable = entry.strip().partition(":")
    folders, wanted = [Path.cwd()], export or variable
    if name.endswith(".py"):
        path = Path(name).resolve()
        # As a part of its package, if it has one, so that its relative imports work.
        root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        folders, name = [root, *folders], ".".join(path.relative_to(root).with_suffix("").parts)
    sys.path[:0] = map(str, folders)
    try:
        members = vars(module := import_module(name))
        if wanted in members:  # It may be a lazy import.
            members[wanted] = getattr(module, wanted)
    except LightsageError:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = "" if "importlib" in frame.filename else f" ({frame.filename}:{frame.lineno})"
        cause = one_line(f"{type(error).__name__}: {error}", 300) + where
        raise LightsageError(
            "invalid_input", f"--entry cannot be loaded: {cause}.", _REMEDY
        ) from None
    found = {key: value for key, value in members.items() if isinstance(value, Evals)}
    if wanted in found or (not wanted and len(set(map(id, found.values()))) == 1):
        return found[wanted or next(iter(found))]
    remedy = f"Pass --export with one of: {', '.join(found)}." if found else _REMEDY
    has = f"no Evals named {one_line(wanted)}" if wanted else f"{len(found)} Evals"
    raise LightsageError("invalid_input", f"{one_line(name)} has {has}.", remedy)

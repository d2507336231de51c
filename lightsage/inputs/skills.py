"""The skills in a folder: each is a folder with a SKILL.md."""

import os
import re
from pathlib import Path

from lightsage.core.errors import LightsageError

_NAME = re.compile(r"""(?mi)^name:[ \t]*["']?([A-Za-z0-9][\w.-]{0,63})["']?\s*$""")
_PASSED_OVER = {".git", "node_modules", ".venv"}


def skills_in(folder: Path, label: str, default: str) -> dict[str, Path]:
    """By name. `default` names one that is `folder` itself, if it does not say."""
    found: dict[str, Path] = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(set(folders) - _PASSED_OVER)
        # A link that leads out would be read here, and be broken in the sandbox.
        if "SKILL.md" in files and Path(parent, "SKILL.md").resolve().is_relative_to(
            folder.resolve()
        ):
            folders.clear()
            text = Path(parent, "SKILL.md").read_text("utf-8-sig", "replace")
            named = text.startswith("---") and _NAME.search(text.split("\n---")[0])
            own = default if Path(parent) == folder else Path(parent).name
            found.setdefault(named[1] if named else own, Path(parent))
    if not found:
        remedy = "A skill is a folder with a file named exactly SKILL.md."
        raise LightsageError("no_skill", f"{label} holds no skill.", remedy)
    return found

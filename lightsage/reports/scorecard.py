"""What a comparison needs of a run: its scores, and the conditions that they were made under."""

import hashlib
import json
from typing import Any

from lightsage.core.text import one_line
from lightsage.models.run import Run
from lightsage.models.statistics import Score
from lightsage.reports.figures import prompt_title

# Those that can change a verdict, by the names that a comparison shows.
_FIELDS = {
    "judge": "judge_model",
    "criteria": "judges",
    "checks": "checks",
    "check files": "check_files",
    "persona": "persona",
    "repository": "repository",
    "CLIs": "clis",
    "CLI source": "cli_source",
    "MCP servers": "mcps",
    "skills": "skills",
    "before-run commands": "before_run",
    "setup commands": "setup_commands",
    "variables": "vars",
    "secrets": "env",
    "setup secrets": "setup_env",
    "image": "image",
    "network": "network",
    "allowed hosts": "allow_hosts",
    "CPUs": "cpus",
    "memory": "memory",
    "timeout": "timeout",
    "command timeout": "command_timeout",
}
_SHOWN = 200
VERSION_OF = "version of "


def digest(text: str) -> str:
    """Blind to spacing, so that a checkout with CRLF has the same prompts."""
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:16]


def new_score(index: int, prompt_id: str | None, text: str, agent: str, **counts: int) -> Score:
    return Score(
        prompt_index=index,
        prompt_id=prompt_id,
        digest=digest(text),
        prompt=prompt_title(prompt_id, text),
        agent=agent,
        **counts,
    )


def conditions(run: Run, spec: dict[str, Any], versions: dict[str, str]) -> dict[str, str]:
    values = {title: spec[name] for title, name in _FIELDS.items()}
    own = [p for p in spec["prompts"] if isinstance(p, dict)]
    values["prompts' own criteria"] = [text for p in own for text in p.get("judges", ())]
    values["prompts' own checks"] = [text for p in own for text in p.get("checks", ())]
    values["back end"] = spec.get("backend") != "docker" and spec.get("backend")
    values |= {"commit": run.repository_commit, "configuration": run.configuration_id}
    values |= {VERSION_OF + agent: version for agent, version in versions.items()}
    return {title: _short(value) for title, value in values.items() if value}


def _short(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "; ".join(value)
    text = (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )
    # Two texts that differ only past the cut must still differ.
    return one_line(text, _SHOWN) + (f" ({digest(text)[:8]})" if len(text) > _SHOWN else "")

"""Writes an eval as a file that `--file` reads back."""

import json
import os
import re
from pathlib import Path
from typing import Any

lazy import yaml

from lightsage.core.errors import LightsageError
from lightsage.models.request import EvalSpec

_ODD_BREAK = re.compile("[\x85\u2028\u2029]")


def write_new(path: Path, text: str, *, force: bool) -> None:
    try:
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        remedy = "Name another file, or pass --force to replace it."
        raise LightsageError("file_exists", f"{path} exists already.", remedy) from None
    except OSError as error:
        message = f"{path} cannot be written: {error.strerror}."
        raise LightsageError("file", message, "Check the path.") from None


def eval_file_text(saved: dict[str, Any], path: Path) -> str:
    """Only the fields that the eval sets, with folders relative to `path`."""
    data = {
        key: saved[key] for key in EvalSpec.model_fields if saved.get(key) not in (None, [], {})
    }
    for key in data.keys() & {"prompts", "judges", "persona"}:
        data[key] = _escaped(data[key])
    for key in data.keys() & {
        "repository",
        "skills",
        "cli_source",
        "check_files",
        "baseline",
        "hidden_files",
    }:
        data[key] = _relative(data[key], path.absolute().parent.resolve())
    if "mcps" in data:
        data["mcps"] = [
            server if isinstance(server, str) else {k: v for k, v in server.items() if v}
            for server in data["mcps"]
        ]
    if path.suffix.lower() == ".json":
        return json.dumps(data, indent=2, ensure_ascii=False) + "\n"

    def text(dumper: Any, value: str) -> Any:
        # YAML would read its other line breaks back as "\n", except in quotes.
        style = '"' if _ODD_BREAK.search(value) else "|" * ("\n" in value)
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    dumper: Any = type("Dumper", (getattr(yaml, "CSafeDumper", yaml.SafeDumper),), {})
    dumper.add_representer(str, text)
    return yaml.dump(data, Dumper=dumper, sort_keys=False, allow_unicode=True, width=100)


def _escaped(value: Any) -> Any:
    """In a file, text that starts with @ would name another file."""
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    if isinstance(value, dict):
        return value | {key: _escaped(value[key]) for key in value.keys() & {"text", "judges"}}
    return f"@{value}" if value.startswith("@") else value


def _relative(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_relative(item, folder) for item in value]
    if not os.path.isabs(value):
        return value
    relative = os.path.relpath(value, folder)
    return relative if relative.startswith(".") else f"./{relative}"

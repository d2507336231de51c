"""Saved evals, configurations and the catalogues' entries."""

from typing import Any

from lightsage.cli.views.plans import describe_server, print_sections, spec_sections
from lightsage.cli.views.terminal import columns, line
from lightsage.core.text import plural
from lightsage.core.words import when
from lightsage.models.base import Page
from lightsage.models.mcp import McpServer
from lightsage.models.saved import Named, Saved, SavedEval

_TITLES = {"clis": "CLIs", "mcps": "MCP servers", "env_names": "Secrets", "setup_env": "Setup only"}
_TITLES |= {"url": "URL", "eval_id": "Eval", "install_command": "Install", "vars": "Variables"}


def print_saved(entry: Saved) -> None:
    assert isinstance(entry, Named | SavedEval)
    line((str(entry.name), "bold"), "  ", entry.id)
    if not isinstance(entry, SavedEval):
        print_sections(_sections(entry))
        return
    print_sections({"File": [entry.file]} | spec_sections(entry))
    flags = "" if entry.environment else "".join(f" --env {name}" for name in entry.secret_names)
    flags += "" if entry.agent else " --agent AGENT"
    line((f"To run it: lightsage evals run --eval-id {entry.id}{flags}", "dim"))


def _sections(entry: Saved) -> dict[str, list[str | None]]:
    fields = [name for name in type(entry).model_fields if name not in Named.model_fields]
    return {_TITLES.get(name, name.capitalize()): _texts(getattr(entry, name)) for name in fields}


def _texts(value: Any) -> list[str | None]:
    if isinstance(value, dict):
        return [f"{name}={item}" for name, item in value.items()]
    items = value if isinstance(value, list) else [value]
    return [describe_server(item) if isinstance(item, McpServer) else item for item in items]


def print_list(page: Page[Any], noun: str, offset: int) -> None:
    if not page.data:
        line(f"No {noun} is saved{' past that offset' if offset else ''}.")
        return
    rows = [[entry.id, when(entry.updated_at), entry.name, _gist(entry)] for entry in page.data]
    columns(["Id", "Updated", "Name", "Holds"], rows)
    if page.has_more:
        line((f"More: --offset {offset + len(page.data)}", "dim"))


def _gist(entry: Saved) -> str:
    if isinstance(entry, SavedEval):
        return f"{plural(len(entry.prompts), 'prompt')}, {plural(len(entry.agent), 'agent')}"
    texts = (text for section in _sections(entry).values() for text in section if text)
    return ", ".join(dict.fromkeys(texts))

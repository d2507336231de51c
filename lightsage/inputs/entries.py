"""What each kind of saved entry takes, as the fields of an eval that it is stored as."""

from typing import Any

from lightsage.core.errors import LightsageError
from lightsage.core.text import one_line
from lightsage.inputs import reading
from lightsage.inputs.checks import check_agents, check_is_given, check_size
from lightsage.inputs.faults import Faults
from lightsage.inputs.library import is_url
from lightsage.inputs.reading import Source
from lightsage.models.request import EvalSpec
from lightsage.models.saved import Kind
from lightsage.store.saved import Record

_OF_A_LAUNCH = ("eval_id", "configuration_id", "dry_run", "setup_only", "detach")
_CONFIGURED = ("repository", "environment", "clis", "mcps", "skills", "vars", "unset", "without")
KEYS = {
    Kind.EVAL: [key for key in reading.KEYS if key not in _OF_A_LAUNCH],
    Kind.CONFIGURATION: ["name", "eval_id", *_CONFIGURED],
    Kind.REPOSITORY: ["name", "url", "ref", "repository"],
    Kind.ENVIRONMENT: ["name", "env", "setup_env", "env_file", "unset"],
    Kind.CLI: ["name", "install_command", "clis"],
    Kind.MCP_SERVER: ["name", "server", "mcps"],
    Kind.SKILL: ["name", "source", "skills"],
}
# For each catalogue: the key that it shows its content under, and the flag that gives it.
_CONTENT = {
    Kind.REPOSITORY: ("url", "--repo-url URL, or a folder"),
    Kind.CLI: ("install_command", "--install-command SHELL"),
    Kind.MCP_SERVER: ("server", "--mcp JSON or --mcp @FILE"),
    Kind.SKILL: ("source", "--source FOLDER, URL or OWNER/REPO"),
}


def split_ref(repository: str) -> tuple[str, str | None]:
    url, _, ref = repository.partition("#") if is_url(repository) else (repository, "", "")
    return url, ref or None


def as_eval_fields(kind: Kind, source: Source, old: dict[str, Any]) -> dict[str, Any]:
    given = dict(source.given)
    if kind not in _CONTENT:
        return given
    if (key := _CONTENT[kind][0]) in given and kind is not Kind.REPOSITORY:
        given[kind.field] = given.pop(key)
    source.origin.items[kind.field,] = source.origin.name(key)
    if kind is Kind.MCP_SERVER:
        if given.keys() & {"url", "command"}:  # The body is the server itself.
            given = {"name": given.get("name"), "mcps": given}
        source.server_name = given.get("name") or old.get("name")
    if kind is Kind.REPOSITORY and given.keys() & {"url", "ref"}:
        old_url, old_ref = split_ref(old.get("repository", ""))
        url, ref = split_ref(str(given.pop("url", None) or old_url))
        if (ref := given.pop("ref", ref or (old_ref if is_url(url) else None))) and not is_url(url):
            raise LightsageError("invalid_input", "--ref needs a git URL.", "Pass --repo-url URL.")
        given["repository"] = f"{url}#{ref}" if ref else url
    return given


def check_entry(record: Record, spec: EvalSpec, faults: Faults) -> None:
    """`spec` is what `record` is about to hold. A saved MCP server gives it its name."""
    kind = record.kind
    if kind is Kind.EVAL:
        check_is_given(spec, faults, "prompts")
        check_size(spec, faults)
        check_agents(spec, faults)
        return
    if kind is Kind.MCP_SERVER:
        _choose_server(spec, faults)
    if not spec.name and not faults.fields & {"name", "mcps"}:
        faults.add(f"The {kind.noun} has no name.", "Pass --name NAME.")
    if kind in _CONTENT and kind.field not in faults.fields and not getattr(spec, kind.field):
        faults.add(f"The {kind.noun} is empty.", f"Pass {_CONTENT[kind][1]}.")
    if kind in (Kind.CLI, Kind.SKILL) and len(getattr(spec, kind.field)) > 1:
        faults.add(f"An entry holds one {kind.noun}.", "Save each under its own name.")
    if kind is Kind.ENVIRONMENT:
        for name in {*spec.env_names} - spec.secrets().keys() - record.sealed.keys():
            faults.add(f"{name} has no value.", f"Pass --env {name}, or --env {name}=VALUE.")


def _choose_server(spec: EvalSpec, faults: Faults) -> None:
    names = [server.name for server in spec.servers]
    if len(names) > 1 and spec.name not in names:
        remedy = f"Pass --name for one of them: {one_line(', '.join(names), 300)}."
        faults.add(f"An entry holds one MCP server, and {len(names)} are given.", remedy, "mcps")
    elif names:
        spec.name = spec.name or names[0]
        spec.mcps = [spec.servers[names.index(spec.name) if len(names) > 1 else 0]]

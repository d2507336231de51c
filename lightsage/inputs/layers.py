"""The override rules: how a saved eval, a configuration, a file, a body and flags become one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from lightsage.inputs.origin import Origin
from lightsage.models.mcp import McpServer
from lightsage.models.request import VARIABLE_FIELDS, EvalRequest, EvalSpec

ADDED = frozenset({"clis", "mcps", "skills"})
"""A configuration adds to these lists. Every other layer replaces them."""
_ONCE = ("without", "unset")


@dataclass
class Layer:
    spec: EvalSpec
    fields: set[str]
    """Those that it sets."""
    origin: Origin = field(default_factory=Origin)
    adds: bool = False
    digests: dict[str, str] = field(default_factory=dict)
    references: set[str] = field(default_factory=set)
    """Values that were marked as ids, and so are never a command or a folder."""


@dataclass
class Merged:
    spec: EvalRequest
    owners: dict[str, Layer]
    """For each field that is set, the last layer that replaced it."""


def merge(layers: Iterable[Layer]) -> Merged:
    """A later layer beats an earlier one."""
    values: dict[str, Any] = {}
    owners: dict[str, Layer] = {}
    variables: dict[str, tuple[str, Any]] = {}
    for layer in layers:
        for name in getattr(layer.spec, "without", ()):
            values[name] = [] if name in ADDED else None
        for name in getattr(layer.spec, "unset", ()):
            variables.pop(name, None)
        for name in layer.fields.difference(_ONCE):
            value = getattr(layer.spec, name)
            if name in VARIABLE_FIELDS:
                _merge_variables(variables, name, value)
            elif name == "hidden_files" or (layer.adds and name in ADDED):
                replaced = set(map(_identity, value))
                kept = [item for item in values.get(name, []) if _identity(item) not in replaced]
                values[name] = kept + value
            elif value is not None or not layer.adds:
                values[name], owners[name] = value, layer
            owners.setdefault(name, layer)
    for name, (kind, value) in variables.items():
        values.setdefault(kind, {})[name] = value
    return Merged(EvalRequest.model_construct(**values), owners)


def _identity(item: McpServer | str) -> str:
    return item if isinstance(item, str) else item.name


def _merge_variables(merged: dict[str, tuple[str, Any]], kind: str, given: dict[str, Any]) -> None:
    for name, value in given.items():
        was, old = merged.get(name, ("vars", None))
        # `--env` fills a name. It must not hand the agent one that was kept from it.
        stays = (kind == "env" and was != "vars") or (kind, was) == ("placeholders", "setup_env")
        merged[name] = was if stays else kind, old if value is None and was != "vars" else value

"""The JSON Schema of an eval file: the request's own, widened to the forms that a file may use."""

from typing import Any

from lightsage.models.request import SECRET_FIELDS, EvalRequest

_TEXT = {"type": "string"}
_SCALAR = {"type": ["string", "number", "boolean"]}
_ID = {"type": "object", "properties": {"id": _TEXT}, "required": ["id"]}
_DESCRIPTIONS = {
    "env": "Names of secrets. Their values come from --env, --env-file or a profile.",
    "setup_env": "The same, left out of the agent's environment.",
    "placeholders": "Names of secrets that stand as ${NAME} in a URL or an MCP server.",
    "hidden_files": "Files to leave out of the repository, as this one is.",
}


def _one_or_many(*forms: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [{"type": "array", "items": {"anyOf": list(forms)}}, *forms]}


def _keys(properties: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def eval_schema(descriptions: dict[str, str] | None) -> dict[str, Any]:
    strict = EvalRequest.model_json_schema()["properties"]
    texts = _one_or_many(_SCALAR)
    own = {"text": _TEXT, "id": _SCALAR, "judges": texts, "checks": texts}
    values = {"type": "object", "additionalProperties": _SCALAR}
    server = {"name": _TEXT, "type": _TEXT, "url": _TEXT, "headers": values, "command": _TEXT}
    server |= {"args": {"type": "array", "items": _SCALAR}, "env": values, "cwd": _TEXT}
    named = {"type": "object", "additionalProperties": {"type": [*_SCALAR["type"], "null"]}}
    properties = {
        name: texts if field.get("type") == "array" and name != "without" else field
        for name, field in strict.items()
    } | {
        "prompts": _one_or_many(_TEXT, _keys(own, required=["text"])),
        "mcps": _one_or_many(_TEXT, _ID, {"type": "object", "properties": server}),
        "clis": _one_or_many(_TEXT, _ID),
        "vars": values,
        "memory": {"type": ["string", "integer"]},
        "prompts_file": texts,
        "env_file": texts,
        **{name: {"anyOf": [{"type": "array", "items": _TEXT}, named]} for name in SECRET_FIELDS},
    }
    described = {
        name: ({"description": (descriptions | _DESCRIPTIONS)[name]} if descriptions else {})
        | {key: value for key, value in field.items() if key != "title"}
        for name, field in properties.items()
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Lightsage eval",
        **_keys({"$schema": _TEXT, **described, "agents": described["agent"]}),
    }

"""Writes docs/reference.md from the commands and the models."""

import ast
import inspect
import json
from functools import cache
from itertools import pairwise
from pathlib import Path

import typer
from pydantic.json_schema import models_json_schema

from lightsage.cli import app, entry, flags
from lightsage.inputs.schema import eval_schema
from lightsage.models import analysis, event, run, saved
from lightsage.models.base import Model

PAGE = Path(__file__).parents[1] / "docs/reference.md"
ANSWERS = [run.Run, analysis.AttemptAnalysis, analysis.Findings, event.TracePage, event.RunEvent]
ANSWERS += [view for view in saved.VIEWS.values() if view is not saved.SavedEval]
COMMON = {"output_format", "as_json", *flags.CONNECTION}
HEAD = """\
# Reference

`python scripts/reference.py` writes this page from the code. It has the [commands](#commands), the
[keys of an eval](#eval-keys) and the [JSON objects](#json-objects). Exit codes, settings and limits
are in [Running evals](running.md#exit-codes).

## Commands

A default is in brackets. "As above" points to the nearest description of that flag. Every command
takes the flags below; one that is marked as local takes only the last two. With `--entry`,
`evals list` and `evals run` are [other commands](#lightsage-evals-list---entry).
"""


def leaves(command, path):
    if not hasattr(command, "commands"):
        yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from leaves(child, f"{path} {name}")


@cache
def commands():
    """By name. The CLI builds only the group that is asked for."""

    def root(wanted):
        return typer.main.get_command(app._build(wanted, has_entry=False))

    found, top = {}, root("").commands
    for name in sorted(top, key=lambda name: not name.startswith("eval")):
        is_group = hasattr(top[name], "commands")
        found |= leaves(root(name).commands[name] if is_group else top[name], name)
    in_process = leaves(typer.main.get_command(entry.app), "evals")
    return found | {f"{name} --entry": command for name, command in in_process}


def table(head, rows):
    def line(cells):
        texts = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)]) + "\n"


def flag_row(command, parameter):
    record = parameter.get_help_record(command.context_class(command))
    names, text = record or (parameter.metavar or parameter.name.upper(), "")
    return f"`{names.removesuffix(' <str>').replace('<int range>', 'N')}`", text


def command_sections():
    first = commands()["evals run"]
    yield table(("Flag", "Meaning"), [flag_row(first, p) for p in first.params if p.name in COMMON])
    seen = {}
    for name, command in commands().items():
        is_local = not any(p.name == "connection" for p in command.params)
        yield f"### lightsage {name}\n\n{command.help}{' Local.' * is_local}\n"
        own = [p for p in command.params if p.name not in COMMON and not p.hidden]
        rows = {p.opts[0]: flag_row(command, p) for p in own}
        if new := [row for flag, row in rows.items() if seen.get(flag) != row]:
            yield table(("Flag", "Meaning"), new)
        if old := [row[0] for flag, row in rows.items() if seen.get(flag) == row]:
            yield f"As above: {', '.join(old)}.\n"
        seen |= rows


def key_table():
    keys = eval_schema({key: flag.help for key, flag in flags.LAUNCH.items()})["properties"]
    rows = [
        (
            f"`{key}`",
            f"`{flags.LAUNCH[key].names.split()[0]}`" if key in flags.LAUNCH else "",
            schema["description"],
        )
        for key, schema in keys.items()
        if "description" in schema
    ]
    return table(("Key", "Flag", "Meaning"), rows)


def type_of(schema):
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if forms := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(map(type_of, forms))
    if values := schema.get("enum"):
        return ", ".join(f"`{json.dumps(value)}`" for value in values)
    if schema.get("type") == "array":
        return f"list of {type_of(schema.get('items') or schema['prefixItems'][0])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"map of {type_of(values)}"
    return schema.get("format") or schema.get("type", "any")


def notes(model):
    """The docstrings under its fields."""
    return {
        field.target.id: after.value.value
        for base in reversed(model.__mro__[: model.__mro__.index(Model)])
        for field, after in pairwise(ast.parse(inspect.getsource(base)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def descendants(model):
    for child in model.__subclasses__():
        if child.__module__.startswith("lightsage.models."):
            yield from (child, *descendants(child))


def object_sections():
    schemas = models_json_schema([(model, "serialization") for model in ANSWERS])[1]["$defs"]
    models = {model.__name__: model for model in descendants(Model)}
    for name, schema in schemas.items():
        yield f"### {name}\n"
        if "description" in schema:
            yield f"{schema['description']}\n"
        said = notes(models[name])
        fields = schema["properties"].items()
        rows = [(f"`{key}`", type_of(field), said.get(key, "")) for key, field in fields]
        yield table(("Field", "Type", "Note"), rows)


def page():
    tops = ", ".join(type_of({"$ref": model.__name__}) for model in ANSWERS)
    parts = [
        HEAD,
        *command_sections(),
        "## Eval keys\n\nFor an [eval file](evals.md), `--body` and the HTTP API.\n",
        key_table(),
        f"## JSON objects\n\nThe main answers are {tops}.",
        "[Results](results.md#json) says how to read them.\n",
        *object_sections(),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())

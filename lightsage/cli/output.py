"""Results and errors on stdout, in the format that was asked for."""

import json
import sys
from collections.abc import Callable
from enum import StrEnum
from itertools import pairwise
from typing import Any

lazy import yaml
lazy from pydantic import BaseModel

from lightsage.core.errors import InputError, LightsageError
from lightsage.core.text import plain

CLOSED_PIPE = 141
_SLICE = 2**16


class Format(StrEnum):
    PRETTY = "pretty"
    JSON = "json"
    YAML = "yaml"


def format_in(arguments: list[str]) -> Format:
    """For errors, which may come before the arguments could be parsed."""
    if "--json" in arguments:
        return Format.JSON
    words = [part for argument in arguments for part in argument.lower().split("=", 1)]
    named = [value for option, value in pairwise(words) if option == "--output-format"]
    return Format(named[-1]) if named and named[-1] in list(Format) else Format.PRETTY


def show(result: BaseModel, output_format: Format, pretty: Callable[[], None]) -> None:
    if output_format is Format.PRETTY:
        pretty()
    else:
        dump(result.model_dump(mode="json", by_alias=True), output_format)


def dump_event(event: BaseModel, output_format: Format) -> None:
    """A line of JSON, or a YAML document."""
    data = event.model_dump(mode="json")
    if output_format is Format.JSON:
        print(json.dumps(data))
    else:
        print("---")
        dump(data, output_format)


def report(error: LightsageError, output_format: Format, *, in_one_line: bool) -> None:
    faults = error.faults if isinstance(error, InputError) else []
    if output_format is not Format.PRETTY:
        body = error.as_json()
        if in_one_line and output_format is Format.JSON:
            print(json.dumps({"error": body}))
        else:
            dump({"error": body}, output_format)
    elif len(faults) > 1:
        lines = [f"  - {fault.message}\n    {fault.remedy}" for fault in faults]
        heading = f"Error: nothing was started. There are {len(faults)} things to fix:"
        print(plain("\n".join([heading, *lines])), file=sys.stderr)
    else:
        print(plain(f"Error: {error.message}\n{error.remedy}".rstrip()), file=sys.stderr)


def dump(data: Any, output_format: Format) -> None:
    if output_format is Format.JSON:
        # ASCII, so no terminal or locale can misread it; in pieces, so memory stays flat.
        pending: list[str] = []
        for piece in json.JSONEncoder(indent=2).iterencode(data):
            if len(pending) > 2000 or len(piece) > _SLICE:
                sys.stdout.write("".join(pending))
                pending.clear()
            if len(piece) > _SLICE:
                sys.stdout.writelines(piece[n : n + _SLICE] for n in range(0, len(piece), _SLICE))
            else:
                pending.append(piece)
        print("".join(pending))
        return
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    yaml.dump(data, sys.stdout, Dumper=dumper, sort_keys=False)

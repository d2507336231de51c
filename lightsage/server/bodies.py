"""Reads what a caller sends. It is read only once the caller is known, and within limits."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from fastapi import Request
from pydantic import Field, ValidationError

from lightsage.core.errors import LightsageError
from lightsage.inputs.documents import parse_json
from lightsage.inputs.faults import Faults
from lightsage.inputs.origin import Origin
from lightsage.inputs.reading import Given, Source, mapping
from lightsage.models.base import Model
from lightsage.models.request import MAX_REQUEST_BYTES, size_in_words
from lightsage.models.suites import MAX_BODY

_LABEL = "The body"


class _Layer(Model):
    label: str = Field(max_length=300)
    file: str | None = Field(None, max_length=300, pattern=r"^[^\x00/\s][^\x00/]*$")
    """The name of the eval file that it was read from."""
    fields: dict[str, Any]


class Layers(Model):
    """How the CLI sends a file, a body and flags, each of which overrides the one before."""

    layers: list[_Layer] = Field([], max_length=5)


async def limited(request: Request, limit: int) -> AsyncIterator[bytes]:
    promised, size = request.headers.get("content-length", ""), 0
    message = f"{_LABEL} is over the limit of {size_in_words(limit)}."
    too_long = LightsageError("limit", message, "Send less at a time.")
    if promised.isdecimal() and int(promised[:20]) > limit:
        raise too_long
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_long
        yield chunk


async def read_body(request: Request) -> bytes:
    return b"".join([chunk async for chunk in limited(request, MAX_REQUEST_BYTES)])


async def read_small(request: Request) -> bytes:
    return b"".join([chunk async for chunk in limited(request, MAX_BODY)])


def _fields(body: bytes) -> dict[str, Any]:
    try:
        return mapping(parse_json(body.decode("utf-8-sig") or "{}", _LABEL), _LABEL)
    except UnicodeDecodeError:
        raise LightsageError("syntax", f"{_LABEL} is not UTF-8.", "Send JSON.") from None


def as_model[M: Model](shape: type[M], body: bytes | dict[str, Any]) -> M:
    try:
        return shape.model_validate(_fields(body) if isinstance(body, bytes) else body)
    except ValidationError as error:
        raise invalid(error.errors()[0]) from None


def invalid(detail: Any) -> LightsageError:
    """Without the value, which may be a secret."""
    place = " ".join(map(str, detail["loc"]))[:200]
    return LightsageError("invalid_input", f"{place}: {detail['msg']}.", "See /v2/openapi.json.")


def as_given(body: bytes) -> Given:
    fields = _fields(body)
    layers = as_model(Layers, {"layers": fields.pop("layers", [])}).layers
    layers += [_Layer.model_construct(label=_LABEL, fields=fields)] if fields or not layers else []
    origins = (Origin(x.label, Path(x.file) if x.file else None, remote=True) for x in layers)
    pairs = zip(layers, origins, strict=True)
    return [Source(layer.fields, origin, literal=True) for layer, origin in pairs], Faults()

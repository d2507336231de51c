"""The applications that may be called. Only the server knows their addresses and keys."""

import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, SecretStr, ValidationError, model_validator

from lightsage.core.errors import LightsageError, suggest
from lightsage.core.masking import Masker
from lightsage.core.settings import DEFAULT_PROJECT, Settings
from lightsage.core.text import one_line
from lightsage.core.urls import is_bare_url
from lightsage.inputs.documents import parse_json
from lightsage.inputs.files import read_text
from lightsage.models.base import Model
from lightsage.models.suites import SHORTEST_KEY

TARGETS_FILE = "LIGHTSAGE_TARGETS_FILE"
_SHAPE = "It holds a JSON array of {id, name, environment, url, serviceKey}."


class Target(Model):
    model_config = ConfigDict(str_strip_whitespace=True)
    id: str = Field(min_length=1, max_length=128)
    name: str = Field(min_length=1, max_length=256)
    environment: str = Field(min_length=1, max_length=128)
    url: str = Field(repr=False)
    serviceKey: str = Field(repr=False)
    allowInsecureHttp: bool = False
    project: str = DEFAULT_PROJECT

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if not re.fullmatch(f"[!-~]{{{SHORTEST_KEY},}}", self.serviceKey):
            raise ValueError(f"serviceKey needs {SHORTEST_KEY} or more characters, and no spaces")
        if not is_bare_url(self.url):
            raise ValueError("url must be https://HOST/PATH, with no login, query or fragment")
        if self.is_plain and not self.allowInsecureHttp:
            raise ValueError("url must be https, unless allowInsecureHttp is true")
        return self

    @property
    def is_plain(self) -> bool:
        return urlsplit(self.url).scheme == "http"

    @property
    def masker(self) -> Masker:
        """An address with no path is the application's own, which its answers may link to."""
        secrets = [("SERVICE_KEY", self.serviceKey)]
        secrets += [("TARGET_URL", self.url)] if urlsplit(self.url).path.strip("/") else []
        return Masker((name, SecretStr(value)) for name, value in secrets)


def read_targets(settings: Settings) -> list[Target]:
    """Of every project. The file is read each time, so a change needs no restart."""
    if not (path := settings.get(TARGETS_FILE)):
        return []
    entries = parse_json(read_text(Path(path).expanduser(), TARGETS_FILE), TARGETS_FILE)
    if not isinstance(entries, list):
        raise LightsageError("invalid_setting", f"{TARGETS_FILE} is not a list.", _SHAPE)
    targets: dict[str, Target] = {}
    for number, entry in enumerate(entries, 1):
        target = _target(entry, place := f"{TARGETS_FILE}, target {number}")
        if targets.setdefault(target.id, target) is not target:
            message = f"{place}: the id {one_line(target.id)!r} is taken."
            raise LightsageError("invalid_setting", message, "Give each its own.")
    return list(targets.values())


def _target(entry: Any, place: str) -> Target:
    try:
        return Target.model_validate(entry)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        key = one_line("".join(map(str, fault["loc"])), 30)
        cause = f"{key}: " * bool(key) + fault["msg"].removeprefix("Value error, ")
        remedy = suggest(key, Target.model_fields) if fault["type"] == "extra_forbidden" else _SHAPE
        raise LightsageError("invalid_setting", f"{place}: {cause}.", remedy) from None

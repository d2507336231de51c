"""An MCP server, as the harnesses are told of it."""

import re
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import model_validator

from lightsage.models.base import Model

REFERENCE = re.compile(r"\$\{(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")
_URL_STARTS = ("http://", "https://", "${", "[secret:")
_TYPES = {"streamablehttp": "http", "remote": "http", "local": "stdio"}


class McpServer(Model):
    name: str
    type: Literal["stdio", "http"]
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _as_other_clients_write_it(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        data = {key: value for key, value in given.items() if value is not None}
        for alias in ("serverUrl", "httpUrl"):
            if alias in data:
                data["url"] = data.pop(alias)
        # Settings of a client's own interface; they mean nothing to a headless agent.
        for key in ("alwaysAllow", "autoApprove", "description", "disabled", "timeout", "trust"):
            data.pop(key, None)
        kind = data.pop("transport", "http" if "url" in data else "stdio")
        kind = re.sub("[-_]", "", str(data.get("type", kind)).lower())
        data["type"] = _TYPES.get(kind, kind)
        return data

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ValueError(f"the name {self.name!r} may hold only letters, digits, _ and -")
        if self.type == "stdio" and (not self.command or self.url or self.headers):
            raise ValueError(f"the stdio server {self.name} needs a command, and no url or headers")
        if self.type == "http" and (self.command or self.args or self.env):
            raise ValueError(f"the HTTP server {self.name} takes no command, args or env")
        if self.type == "http" and not self.url.lower().startswith(_URL_STARTS):
            raise ValueError(f"the HTTP server {self.name} needs an http:// or https:// url")
        return self

    def texts(self) -> list[str]:
        """Every string that may hold a `${NAME}`."""
        values = [*self.env.values(), *self.headers.values()]
        return [self.command, self.cwd, self.url, *self.args, *values]

    def rewritten(self, rewrite: Callable[[str], str]) -> Self:
        return self.model_copy(
            update={
                "command": rewrite(self.command),
                "cwd": rewrite(self.cwd),
                "url": rewrite(self.url),
                "args": [rewrite(arg) for arg in self.args],
                "env": {name: rewrite(value) for name, value in self.env.items()},
                "headers": {name: rewrite(value) for name, value in self.headers.items()},
            }
        )

    def required_names(self) -> set[str]:
        return names_in(self.texts())

    def filled(self, values: dict[str, str]) -> Self:
        return self.rewritten(lambda text: filled_text(text, values))


def names_in(texts: list[str]) -> set[str]:
    """Those that have no default."""
    matches = (match for text in texts for match in REFERENCE.finditer(text))
    return {match["name"] for match in matches if match["default"] is None}


def filled_text(text: str, values: dict[str, str]) -> str:
    return REFERENCE.sub(lambda match: values.get(match["name"]) or match["default"] or "", text)

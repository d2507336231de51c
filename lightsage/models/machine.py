"""What this installation can do."""

from typing import Literal

from lightsage.models.base import Model


class AgentInfo(Model):
    id: str
    name: str
    version: str | None
    example: str
    key_variable: str | None
    ready: bool


class Diagnostic(Model):
    name: str
    status: Literal["ok", "warning", "failed"]
    message: str
    remedy: str | None = None


class Health(Model):
    ok: bool
    checks: list[Diagnostic]


class Pruned(Model):
    containers: list[str]
    images: list[str]
    dry_run: bool


class Starter(Model):
    file: str
    schema_file: str


class Exported(Model):
    format: str
    path: str


class Prebuilt(Model):
    image: str
    """By its digest."""

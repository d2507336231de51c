"""What a server's operator does: keys, limits and workers."""

import re
from collections.abc import Sequence

from pydantic import ValidationError

from lightsage.backends.engine import Engine
from lightsage.core.errors import LightsageError
from lightsage.core.logging import logger
from lightsage.core.settings import Settings
from lightsage.core.text import one_line, plain
from lightsage.models.base import Page
from lightsage.models.team import SCOPES, ApiKey, NewKey, Project, Scope
from lightsage.runner.cluster import connect
from lightsage.runner.fleet import QueueWorker
from lightsage.store import Store
from lightsage.suites.targets import TARGETS_FILE


def _checked(project: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", project):
        message = f"{one_line(project)!r} cannot name a project."
        raise LightsageError("invalid_input", message, "Use small letters, digits, - and _.")
    return project


def create_key(
    settings: Settings,
    project: str,
    name: str,
    scopes: list[Scope],
    environments: Sequence[str] = (),
) -> NewKey:
    wanted = [scope for scope in SCOPES if scope in scopes or not scopes]
    name, only = plain(one_line(name)), [plain(each.strip()) for each in environments]
    return Store(settings).access.create_key(_checked(project), name, wanted, only)


def list_keys(settings: Settings) -> Page[ApiKey]:
    return Page[ApiKey](data=Store(settings).access.keys())


def revoke_key(settings: Settings, key_id: str) -> ApiKey:
    return Store(settings).access.revoke(key_id)


def list_projects(settings: Settings) -> Page[Project]:
    return Page[Project](data=Store(settings).projects.all())


def limit_project(settings: Settings, name: str, given: dict[str, str]) -> Project:
    try:
        values = {key: None if text.lower() == "none" else text for key, text in given.items()}
        limits = Project.model_validate({"name": _checked(name), **values})
    except ValidationError as error:
        detail = error.errors()[0]
        message = f"--{str(detail['loc'][0]).replace('_', '-')}: {detail['msg']}."
        raise LightsageError("invalid_input", message, "Give a number, or none.") from None
    return Store(settings).projects.limit(name, limits.model_dump(include=set(given)))


def check_shared_key(settings: Settings) -> None:
    if Store(settings).database.is_shared and not settings.get("LIGHTSAGE_SECRET_KEY"):
        message = "With PostgreSQL, the server and its workers need one LIGHTSAGE_SECRET_KEY."
        raise LightsageError("missing_key", message, "Set it to the same long, random text on all.")


def new_worker(settings: Settings, slots: int) -> QueueWorker:
    """Refuses to start where it would fail every run that it took."""
    check_shared_key(settings)
    _ = settings.lease_seconds, settings.suite_timeout
    on_cluster = settings.backend == "kubernetes"
    try:
        (connect if on_cluster else Engine)(settings)
    except LightsageError as error:
        if not settings.get(TARGETS_FILE):  # Suites need no Docker.
            raise
        logger().warning("suites_only", cause=error.message)
    return QueueWorker(settings, slots)

"""Clearing up after runs, and looking inside one."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

from lightsage.backends.base import Notes
from lightsage.backends.docker import remove_container
from lightsage.backends.engine import Engine
from lightsage.backends.sandbox import Sandbox
from lightsage.core.errors import LightsageError, SandboxLostError
from lightsage.core.settings import Settings
from lightsage.inputs.faults import Faults
from lightsage.inputs.launch import recompose
from lightsage.inputs.library import Library
from lightsage.inputs.reading import Source, read_layer
from lightsage.models.machine import Pruned
from lightsage.models.saved import Deleted
from lightsage.runner.housekeeping import run_images, stray_containers, unused_cached_images
from lightsage.runner.plan import make_plan
from lightsage.runner.prepare import run_image_tag
from lightsage.runner.shell import reopened
from lightsage.runner.stage import Stage
from lightsage.service.background import log_path
from lightsage.service.reading import Reader, refuse_for_suite

_NO_IMAGE = ("command:", "setup-only")
"""Agents that add nothing to a run's image."""


def delete_run(run_id: str | None, settings: Settings) -> Deleted:
    reader = Reader(settings)
    run_id = reader.resolve(run_id)
    reader.store.lifecycle.delete(run_id)
    log_path(settings, run_id).unlink(missing_ok=True)
    with suppress(SandboxLostError):  # With no engine now, `prune` removes it later.
        Engine(settings).remove_image(run_image_tag(run_id))
    return Deleted(id=run_id)


def prune(settings: Settings, days: int, *, all_: bool, dry_run: bool) -> Pruned:
    store, engine = Reader(settings).store, Engine(settings)
    containers = list(stray_containers(engine, store, settings))
    for container in [] if dry_run else containers:
        remove_container(engine, container["Id"])
    tags = run_images(engine, store, settings, all_=all_)
    tags += unused_cached_images(engine, store, days)
    return Pruned(
        containers=[container["Names"][0].lstrip("/") for container in containers],
        images=[tag for tag in tags if dry_run or engine.remove_image(tag)],
        dry_run=dry_run,
    )


def open_shell(
    run_id: str | None,
    result_id: str,
    given: tuple[list[Source], Faults],
    settings: Settings,
    *,
    setup: bool,
) -> Callable[[Notes, threading.Event], AbstractContextManager[tuple[Sandbox, Stage]]]:
    """Checks all that can be checked. What it returns starts the sandbox."""
    reader, library, ((source,), faults) = Reader(settings), Library(settings), given
    store, result = reader.store, reader.result(run_id, result_id)
    run_id = store.attempts.run_of(result.id)
    refuse_for_suite(store.runs.get(run_id, 0, 0))
    record = store.runs.record(run_id)
    spec = record.spec
    commands = ("before_run", "setup_commands", "cleanup_commands", "after_run")
    # Only what the sandbox needs, so that no other secret is asked for.
    unused = ("prompts", "judges", "checks", "mcps", *(() if setup else commands))
    spec |= {name: [] for name in unused} | {"persona": None, "check_files": None}
    spec["agent"] = [agent for agent in spec["agent"] if not agent.lower().startswith(_NO_IMAGE)]
    if spec["after_run"] and run_id in store.lifecycle.active():
        message = f"{run_id} is still running, and its after-run commands would clear what it uses."
        raise LightsageError("run_active", message, "Wait for it, or pass --no-setup.")
    secrets = read_layer(source, faults).spec
    needed = any(spec[name] for name in ("clis", *commands))
    launch = recompose(run_id, record, secrets, library, faults, all_needed=needed)
    launch.request.setup_only = True  # No model is called, so no key is needed.
    return partial(reopened, make_plan(launch, settings, faults), store, result)

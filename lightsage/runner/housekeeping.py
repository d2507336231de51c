"""Finds what runs have left on the engine. What is live, or not ours, is never among it."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import count
from typing import Any

from lightsage.backends.base import RUN_LABEL, WORKER_LABEL
from lightsage.backends.docker import HOME_LABEL, remove_container
from lightsage.backends.engine import IMAGE_LABEL, Engine, tags_of
from lightsage.backends.image_use import USED, last_used
from lightsage.core.errors import CancelledError, SandboxLostError
from lightsage.core.ids import now
from lightsage.core.settings import Settings
from lightsage.models.request import STORED, EvalSpec
from lightsage.runner.context import RunContext
from lightsage.runner.prepare import RUN_IMAGES, has_own_image
from lightsage.store import Store
from lightsage.store.liveness import RunLock

# Those of the last few runs stay, for `eval-runs shell` and `--retry-errors`.
_RUN_IMAGES_KEPT = 5
_CACHED = re.compile(rf"lightsage-(?!run:)[a-z]+:[0-9a-f]{{16}}(?:{USED})?")
_RESUMABLE = ("cancelled", "interrupted")


def outwait_last_runner(context: RunContext, live_workers: set[str]) -> None:
    """Its containers may still be clearing the very resources that new attempts would make."""
    deadline = time.monotonic() + context.plan.spec.cleanup_seconds
    for turn in count():
        if not context.backend.others_running(live_workers) or time.monotonic() > deadline:
            return
        if turn == 0:
            context.notes.step("Waiting for the last runner's containers to clean up")
        if context.cancel.wait(0.1):
            raise CancelledError


def remove_unstarted(engine: Engine, run_id: str, live_workers: Callable[[], set[str]]) -> None:
    """A container removes itself only once it has run, and a worker may die before that."""
    wanted: dict[str, Any] = {"label": f"{RUN_LABEL}={run_id}", "status": "created"}
    with suppress(SandboxLostError), engine.explained():
        for container in engine.api.containers(all=True, filters=wanted):
            if container["Labels"].get(WORKER_LABEL) not in live_workers():
                remove_container(engine, container["Id"])


def _is_live(store: Store, settings: Settings, run_id: str) -> bool:
    """Ask only after listing: a run takes its lock before it makes anything."""
    return RunLock(settings.home, run_id).is_held() or run_id in store.lifecycle.in_queue()


def _containers(engine: Engine) -> list[dict[str, Any]]:
    with engine.explained():
        found = engine.api.containers(all=True, filters={"label": RUN_LABEL})
    # It is blank in a container that someone else started from one of our images.
    return [c for c in found if re.fullmatch(r"\w+", c["Labels"][RUN_LABEL])]


def stray_containers(engine: Engine, store: Store, settings: Settings) -> Iterator[dict[str, Any]]:
    for container in _containers(engine):
        run_id = container["Labels"][RUN_LABEL]
        run = store.runs.find(run_id)
        home = container["Labels"].get(HOME_LABEL)
        if not (home == settings.home_id if home else run) or _is_live(store, settings, run_id):
            continue
        if container["State"] == "running" and home:
            if not run or not run.completed_at:
                continue  # It is cleaning up, and will remove itself.
            spec = EvalSpec.model_validate(store.runs.record(run_id).spec, context=STORED)
            if (now() - run.completed_at).total_seconds() < spec.cleanup_seconds:
                continue
        yield container


def run_images(engine: Engine, store: Store, settings: Settings, *, all_: bool) -> list[str]:
    """Newest first. Those of runs that wait to be resumed count only with `all_`."""
    with engine.explained():
        found = engine.api.images(RUN_IMAGES, filters={"label": f"{HOME_LABEL}={settings.home_id}"})
    tags = []
    for image in sorted(found, key=lambda image: image["Created"], reverse=True):
        for tag in tags_of(image):
            repository, _, run_id = tag.partition(":")
            if repository == RUN_IMAGES and not _is_live(store, settings, run_id):
                run = store.runs.find(run_id)
                waits = run and (run.status in _RESUMABLE or not run.completed_at)
                tags += [tag] if all_ or not waits else []
    return tags


def tidy_images(context: RunContext) -> None:
    """When a process has done its work on a run."""
    plan = context.plan
    if context.withheld:  # It is of no use without them, and they die with us.
        plan.engine.remove_image(context.options.image.id)
    if has_own_image(plan):
        with suppress(SandboxLostError):
            tags = run_images(plan.engine, context.store, plan.settings, all_=False)
            for tag in tags[_RUN_IMAGES_KEPT - 1 :]:
                plan.engine.remove_image(tag)


def unused_cached_images(engine: Engine, store: Store, days: int) -> list[str]:
    """Every store on the engine shares these, so none is unused while any run has a container."""
    if store.lifecycle.active() or any(c["State"] == "running" for c in _containers(engine)):
        return []
    with engine.explained():
        found = engine.api.images(filters={"label": IMAGE_LABEL})
    found.sort(key=lambda image: image["Created"], reverse=True)  # Children before their parents.
    tags = [tag for image in found for tag in tags_of(image) if _CACHED.fullmatch(tag)]
    oldest = now() - timedelta(days=days)
    return [tag for tag in tags if (image := engine.inspect(tag)) and last_used(image) < oldest]

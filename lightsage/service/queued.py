"""Puts a run into the queue, for workers to carry out."""

import json

from lightsage.core.errors import LightsageError
from lightsage.core.settings import Settings
from lightsage.inputs.reading import Given
from lightsage.models.request import PlanView
from lightsage.models.run import Run
from lightsage.service.launch import Ready, plan_rejudge, plan_resume, plan_run
from lightsage.service.reading import Reader
from lightsage.store.vault import Vault

NOTHING_LEFT = "No attempt is left to take up."


def start(given: Given, reader: Reader, settings: Settings, key: str | None) -> Run | PlanView:
    """Each idempotency `key` starts at most one run."""
    sources, faults = given
    request = json.dumps([source.given for source in sources], sort_keys=True) if key else None
    digest = request and Vault(settings).digest(request)
    if key and (earlier := _started_by(key, digest, reader)):
        return earlier
    ready = plan_run(sources, settings, faults)
    if ready.plan.request.dry_run:
        return ready.describe()
    ready.enqueue(key or None, digest)
    run = (key and _started_by(key, digest, reader)) or reader.run(ready.run_id, 0, 0)
    run.warnings = list(ready.warnings())
    return run


def _started_by(key: str, digest: str | None, reader: Reader) -> Run | None:
    if not (found := reader.store.runs.by_request(key)):
        return None
    if found[1] != digest:
        message = f"This Idempotency-Key started {found[0]}, with another request."
        raise LightsageError("key_reused", message, "Use a new one for each run.")
    return reader.run(found[0], 0, 0)


def resume(
    run_id: str, given: Given, reader: Reader, settings: Settings, *, retry_errors: bool
) -> Run:
    run_id, ((*_, source), faults) = reader.resolve(run_id), given
    if ready := plan_resume(run_id, source, settings, faults, retry_errors=retry_errors):
        return _queued(ready, reader)
    return reader.run(run_id, 0, 0).model_copy(update={"warnings": [NOTHING_LEFT]})


def rejudge(run_id: str, given: Given, reader: Reader, settings: Settings) -> Run:
    (*_, source), faults = given
    return _queued(plan_rejudge(reader.resolve(run_id), source, settings, faults), reader)


def _queued(ready: Ready, reader: Reader) -> Run:
    ready.enqueue()
    return reader.run(ready.run_id, 0, 0)

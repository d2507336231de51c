"""A new sandbox in the state that an attempt left its workspace in."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from lightsage.backends.base import Notes
from lightsage.backends.sandbox import Sandbox
from lightsage.core.errors import AttemptError, SandboxLostError
from lightsage.core.ids import new_id
from lightsage.core.text import plural
from lightsage.models.result import Result
from lightsage.runner.attempt import attempt_variables
from lightsage.runner.context import RunContext
from lightsage.runner.plan import Plan
from lightsage.runner.prepare import (
    cached_image,
    has_own_image,
    make_image,
    run_image_tag,
    use_kept_image,
)
from lightsage.runner.shared_state import shared_state
from lightsage.runner.stage import Scripts, Stage
from lightsage.store import Store
from lightsage.store.journal import Journal
from lightsage.store.liveness import RunLock


@contextmanager
def reopened(
    plan: Plan, store: Store, result: Result, notes: Notes, cancel: threading.Event
) -> Iterator[tuple[Sandbox, Stage]]:
    """It has an id of its own, so its outside resources are no attempt's. Nothing is stored."""
    own_id, request = new_id("shell"), plan.request
    run_id = store.attempts.run_of(result.id)
    image = cached_image(plan, notes, {})
    with ExitStack() as stack:
        stack.enter_context(RunLock(plan.settings.home, own_id).held())
        context = RunContext(plan, store, Journal(store.database, own_id), image, notes, cancel)
        if plan.docker:
            stack.callback(plan.engine.remove_image, run_image_tag(own_id))
        stack.enter_context(closing(context.backend))
        if has_own_image(plan) and not use_kept_image(context, run_id):
            context.commit = store.runs.get(run_id, 0, 0).repository_commit
            notes.note("The run's image was not kept, so it is made again.")
            make_image(context)
        stack.enter_context(shared_state(context, lambda cause: notes.note(cause.message)))
        scripts = Scripts("setup", request.setup_commands, request.cleanup_commands)
        stack.callback(_report_cleanup, scripts, notes)
        variables = attempt_variables(own_id, own_id, result)
        stage = Stage(context, scripts, variables, lambda phase: _announce(phase, notes))
        sandbox = stack.enter_context(stage.open())
        try:
            stage.set_up(sandbox)
        except SandboxLostError:
            raise
        except AttemptError as error:  # That may be just what the user came to look at.
            notes.note(error.message)
        _restore(sandbox, store, result, notes)
        yield sandbox, stage


def _announce(phase: str, notes: Notes) -> None:
    if phase in ("setup", "cleanup"):
        notes.step(f"Running the {phase} commands")


def _report_cleanup(scripts: Scripts, notes: Notes) -> None:
    for done in scripts.cleanup_output:
        if done.status != "succeeded":
            notes.note(f"The cleanup command `{done.command}` {done.ending}.")


def _restore(sandbox: Sandbox, store: Store, result: Result, notes: Notes) -> None:
    files = list(enumerate(result.changed_files))
    for index, file in sorted(files, key=lambda pair: pair[1].change != "deleted"):
        sandbox.place(file.path, file.mode, b"".join(store.evidence.file(result.id, index)))
        if file.cut_bytes:
            notes.note(f"{file.path} was too large to keep whole: its middle is missing.")
    notes.step(f"Put back {plural(len(files), 'changed file')}")

"""The before-run and after-run commands, in one sandbox that lives as long as the run.

If the runner is killed, that sandbox runs the after-run commands by itself.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from lightsage.backends.sandbox import Sandbox
from lightsage.models.result import Phase
from lightsage.runner.context import RunContext
from lightsage.runner.stage import Scripts, Stage

_STEPS = {"setup": "Running the before-run commands", "cleanup": "Running the after-run commands"}


@contextmanager
def shared_state(context: RunContext) -> Iterator[None]:
    request = context.plan.request
    if not request.before_run and not request.after_run:
        yield
        return

    def enter(phase: Phase) -> None:
        if phase in _STEPS:
            context.notes.step(_STEPS[phase])

    scripts = Scripts("before-run", request.before_run, request.after_run)
    stage = Stage(context, scripts, {"LIGHTSAGE_RUN_ID": context.run_id}, enter)
    record = partial(context.store.lifecycle.record_output, context.run_id)
    try:
        with stage.open() as sandbox:
            try:
                stage.set_up(sandbox)
            finally:
                record("before_run_output", scripts.setup_output)
            context.masker, context.handed_on = stage.masker, stage.handed_on
            with _kept_alive(sandbox):
                yield
    finally:
        record("after_run_output", scripts.cleanup_output)


@contextmanager
def _kept_alive(sandbox: Sandbox) -> Iterator[None]:
    """Its supervisor takes a long silence for a dead runner."""
    done = threading.Event()

    def ping() -> None:
        while not done.wait(10):
            sandbox.ping()

    threading.Thread(target=ping, daemon=True).start()
    try:
        yield
    finally:
        done.set()

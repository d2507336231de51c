"""The before-run and after-run commands, in one sandbox that lives as long as the run.

If the runner is killed, that sandbox runs the after-run commands by itself.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from lightsage.backends.sandbox import Sandbox
from lightsage.core.errors import SandboxLostError
from lightsage.models.result import SHARED_STATE_LOST, Failure, Phase
from lightsage.runner.context import RunContext
from lightsage.runner.stage import Scripts, Stage

_STEPS = {"setup": "Running the before-run commands", "cleanup": "Running the after-run commands"}


@contextmanager
def shared_state(context: RunContext, abort: Callable[[Failure], None]) -> Iterator[None]:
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
            context.shared_gone = sandbox.gone
            with _watched(sandbox, context, abort):
                yield
    finally:
        record("after_run_output", scripts.cleanup_output)


@contextmanager
def _watched(
    sandbox: Sandbox, context: RunContext, abort: Callable[[Failure], None]
) -> Iterator[None]:
    """A sandbox that is lost may have cleared what attempts share, so none after that is fair."""
    done = threading.Event()

    def watch() -> None:
        try:
            sandbox.idle(done)
        except SandboxLostError as error:
            message = f"The sandbox of the before-run commands was lost. {error.message}"
            abort(
                Failure(
                    phase="sandbox", code=SHARED_STATE_LOST, message=context.masker.text(message)
                )
            )

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()

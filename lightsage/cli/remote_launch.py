"""Starts, resumes or rejudges a run on a server, and waits for it as for a local one."""

import signal
import time
from collections.abc import Callable

from lightsage.cli.options import Call
from lightsage.cli.output import show
from lightsage.cli.progress import Progress, open_progress
from lightsage.cli.signals import on_stop_signals
from lightsage.cli.views import plans, runs
from lightsage.core.errors import LightsageError
from lightsage.inputs.reading import Given
from lightsage.models.request import PlanView
from lightsage.models.run import Run
from lightsage.models.team import RUN_PAGE
from lightsage.reports.gate import INTERRUPTED, Gate, exit_code
from lightsage.service.monitor import POLL_SECONDS, Follower


def launch(call: Call) -> int:
    return _carry_out(call, call.api.start_run)


def resume(call: Call, run_id: str, *, retry_errors: bool) -> int:
    return _carry_out(call, lambda given: call.api.resume_run(run_id, given, retry_errors))


def rejudge(call: Call, run_id: str) -> int:
    return _carry_out(call, lambda given: call.api.rejudge_run(run_id, given))


def _carry_out(call: Call, start: Callable[[Given], Run | PlanView]) -> int:
    on_stop_signals(signal.default_int_handler)
    given = call.sources()
    said = (str(source.given.get("detach")).lower() for source in reversed(given[0]))
    detach = next((word for word in said if word != "none"), "") in ("true", "yes", "on", "1")
    run = start(given)
    for warning in run.warnings:
        Progress().note(warning)
    if isinstance(run, PlanView):
        show(run, call.output, lambda: plans.print_plan(run))
        return 0
    signals: list[int] = []
    on_stop_signals(lambda number, _: signals.append(number))
    try:
        if not run.completed_at:
            _wait(call, run.id, signals, detach=detach)
        ended = runs.show_run(call.api, run.id, call.output)
    except LightsageError as error:  # It was started, so this is no exit code for bad input.
        error.exit_code, error.message = Gate.UNDECIDED, f"{run.id} was started. {error.message}"
        raise
    return INTERRUPTED if signals else 0 if detach and not run.completed_at else exit_code(ended)


def _wait(call: Call, run_id: str, signals: list[int], *, detach: bool) -> None:
    assert call.connection
    follower, cancelled = Follower(call.api, brief=True), False
    with open_progress(call.settings) as progress:
        progress.join(follower.join(run_id))
        progress.note(f"{call.connection.studio_url or call.connection.api_url}{RUN_PAGE}{run_id}")
        while not detach and not follower.ended:
            if signals and not cancelled:
                cancelled = bool(call.api.cancel_run(run_id))
                progress.note("Cancelling. Ctrl-C again to stop waiting for its cleanup.")
            elif len(signals) > 1:
                return
            for event in follower.poll():
                progress.show(event)
            time.sleep(POLL_SECONDS)

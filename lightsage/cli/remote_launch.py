"""Starts, resumes or rejudges a run on a server, and waits for it as for a local one."""

import signal
from collections.abc import Callable

from pydantic import TypeAdapter

from lightsage.cli.options import Call
from lightsage.cli.output import show
from lightsage.cli.progress import Progress
from lightsage.cli.signals import on_stop_signals
from lightsage.cli.views import plans, runs
from lightsage.cli.waiting import follow, started
from lightsage.inputs.reading import Given
from lightsage.models.request import PlanView
from lightsage.models.run import Run
from lightsage.reports.gate import INTERRUPTED, exit_code


def launch(call: Call) -> int:
    return _carry_out(call, call.api.start_run)


def resume(call: Call, run_id: str, *, retry_errors: bool) -> int:
    return _carry_out(call, lambda given: call.api.resume_run(run_id, given, retry_errors))


def rejudge(call: Call, run_id: str) -> int:
    return _carry_out(call, lambda given: call.api.rejudge_run(run_id, given))


def _carry_out(call: Call, start: Callable[[Given], Run | PlanView]) -> int:
    on_stop_signals(signal.default_int_handler)
    given = call.sources()
    said = [value for source in given[0] if (value := source.given.get("detach")) is not None]
    run = start(given)
    for warning in run.warnings:
        Progress().note(warning)
    if isinstance(run, PlanView):
        show(run, call.output, lambda: plans.print_plan(run))
        return 0
    # The server has validated it.
    detach = TypeAdapter(bool).validate_python(said[-1] if said else False)
    with started(run.id) as signals:
        if not run.completed_at:
            follow(call, run.id, signals, detach=detach)
        ended = runs.show_run(call.api, run.id, call.output)
    return INTERRUPTED if signals else 0 if detach and not run.completed_at else exit_code(ended)

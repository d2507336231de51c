"""Starts, resumes or rejudges a run, and waits for it: progress, signals, the result."""

import signal

from lightsage.cli.options import Call
from lightsage.cli.output import show
from lightsage.cli.progress import Progress, open_progress
from lightsage.cli.signals import on_stop_signals
from lightsage.cli.views import plans, runs
from lightsage.core.errors import StoreError
from lightsage.reports.gate import INTERRUPTED, Gate, exit_code
from lightsage.runner.sandbox_worker import start_worker
from lightsage.runner.worker import LAST_CHANCE_SECONDS, Worker
from lightsage.service.launch import Ready, plan_rejudge, plan_resume, plan_run
from lightsage.service.monitor import Follower
from lightsage.service.queued import NOTHING_LEFT
lazy from lightsage.service import detached

_POLL_SECONDS = 0.2


def launch(call: Call) -> int:
    on_stop_signals(signal.default_int_handler)
    sources, faults = call.sources()
    ready = plan_run(sources, call.settings, faults)
    for warning in ready.warnings():
        Progress().note(warning)
    if ready.plan.request.dry_run:
        view = ready.describe()
        show(view, call.output, lambda: plans.print_plan(view))
        return 0
    return _carry_out(ready, call, detach=ready.plan.request.detach)


def resume(call: Call, run_id: str, *, retry_errors: bool) -> int:
    on_stop_signals(signal.default_int_handler)
    run_id, detach = call.api.reader.resolve(run_id), call.flags.pop("detach", False)
    (source,), faults = call.sources()
    if ready := plan_resume(run_id, source, call.settings, faults, retry_errors=retry_errors):
        return _carry_out(ready, call, detach=detach)
    Progress().note(NOTHING_LEFT)
    return exit_code(runs.show_run(call.api, run_id, call.output))


def rejudge(call: Call, run_id: str) -> int:
    on_stop_signals(signal.default_int_handler)
    run_id, detach = call.api.reader.resolve(run_id), call.flags.pop("detach", False)
    (source,), faults = call.sources()
    return _carry_out(plan_rejudge(run_id, source, call.settings, faults), call, detach=detach)


def _carry_out(ready: Ready, call: Call, *, detach: bool) -> int:
    worker = None
    # The handler only counts: it may run while this thread holds a lock that printing needs.
    signals: list[int] = []
    with open_progress(call.settings) as progress:
        try:
            ready.build_images(progress)
        except KeyboardInterrupt:
            progress.note("Interrupted. Nothing was started.")
            return INTERRUPTED
        on_stop_signals(lambda number, _: signals.append(number))
        job, store = ready.save(), ready.library.store
        follower = Follower(call.api, brief=True)
        progress.join(follower.join(job.run_id))
        if detach and not signals:
            detached.detach(ready, job)
        else:
            worker = start_worker(job, ready.plan, store)
            _wait(worker, follower, progress, signals)
    try:
        if worker and worker.store_error:
            raise worker.store_error
        run = runs.show_run(call.api, job.run_id, call.output)
    except StoreError as error:
        error.exit_code = Gate.UNDECIDED
        raise
    return 0 if not worker else INTERRUPTED if signals else exit_code(run)


def _wait(worker: Worker, follower: Follower, progress: Progress, signals: list[int]) -> None:
    seen, done = 0, False
    while not done:
        done = worker.wait(_POLL_SECONDS)
        if signals and not seen:
            seen = 1
            worker.cancel()
            progress.note("Cancelling: stopping agents and running cleanup. Ctrl-C again to hurry.")
        if len(signals) > 1 and seen == 1:
            seen = 2
            worker.hurry()
            progress.note(f"Removing the containers in {LAST_CHANCE_SECONDS} s, cleaned up or not.")
        try:
            for event in follower.poll():
                progress.show(event)
        except StoreError:
            continue  # The worker meets it too, and must be left to clean up.

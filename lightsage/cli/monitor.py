"""Watches runs that other processes are working on."""

import sys
import time

from lightsage.cli.options import Call
from lightsage.cli.output import Format, dump_event
from lightsage.cli.progress import Progress, open_progress
from lightsage.cli.views import runs
from lightsage.cli.views.terminal import line
from lightsage.core.errors import LightsageError
from lightsage.core.ids import ANY_RUN
from lightsage.reports.gate import INTERRUPTED, Gate, exit_code, worst
from lightsage.service.monitor import POLL_SECONDS, Follower


def monitor(call: Call, run_id: str, after_id: int) -> int:
    api, pretty = call.api, call.output is Format.PRETTY
    follower = Follower(api, brief=pretty)
    run_ids = follower.watch_all() if run_id == ANY_RUN else [api.snapshot(run_id).run.id]
    if not run_ids:
        Progress().note("No run is active.")
        for last in api.list_runs(limit=1).data:  # It may have ended just before we looked.
            passed = f"{last.summary.passed}/{last.summary.planned} passed"
            Progress().note(
                f"The latest is {last.status}, {passed}. Pass --run-id for its exit code."
            )
        return 0
    try:
        if pretty:
            _watch(call, follower, run_ids, each_step=True)
        else:
            _stream(follower, dict.fromkeys(run_ids, after_id), call.output)
    except KeyboardInterrupt:
        Progress().note("Stopped watching. Nothing was cancelled.")
        return INTERRUPTED
    gates: list[Gate] = []
    for followed, ending in follower.endings.items():
        if pretty and gates:
            line()
        try:
            run = runs.show_run(api, followed, call.output) if pretty else api.run(followed, 0, 0)
            gates.append(exit_code(run))
        except LightsageError as error:
            if error.code != "not_found":
                raise
            gates.append(exit_code(ending) if ending else Gate.UNDECIDED)  # It was deleted since.
    return worst(gates)


def cancel(call: Call, run_id: str) -> int:
    api = call.api
    run_id = api.cancel_run(run_id).id
    try:
        _watch(call, Follower(api, brief=True), [run_id], each_step=False)
    except KeyboardInterrupt:
        Progress().note("Stopped waiting. The run is cancelled all the same.")
        return INTERRUPTED
    runs.show_run(api, run_id, call.output)
    return 0


def _watch(call: Call, follower: Follower, run_ids: list[str], *, each_step: bool) -> None:
    snapshots = [follower.join(run_id) for run_id in run_ids]
    if all(snapshot.run.completed_at for snapshot in snapshots):
        return
    with open_progress(call.settings, each_step=each_step) as progress:
        while not follower.ended:
            for snapshot in snapshots:
                progress.join(snapshot)
            time.sleep(POLL_SECONDS)
            for event in follower.poll():
                progress.show(event)
            snapshots = [follower.join(run_id) for run_id in follower.newcomers()]


def _stream(follower: Follower, cursors: dict[str, int], output: Format) -> None:
    while cursors or not follower.ended:
        for run_id, after in cursors.items():
            follower.follow(run_id, after)
        for event in follower.poll():
            dump_event(event, output)
        sys.stdout.flush()
        if not follower.ended:
            time.sleep(POLL_SECONDS)
        cursors = follower.newcomers()

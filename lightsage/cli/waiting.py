"""Waits for a run that another process carries out. Ctrl-C cancels it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from lightsage.cli.options import Call
from lightsage.cli.progress import open_progress
from lightsage.cli.signals import on_stop_signals
from lightsage.core.errors import LightsageError
from lightsage.models.team import RUN_PAGE
from lightsage.reports.gate import Gate
from lightsage.service.monitor import POLL_SECONDS, Follower


def page_of(call: Call, run_id: str) -> str | None:
    if not (connection := call.connection):
        return None
    return f"{connection.studio_url or connection.api_url}{RUN_PAGE}{run_id}"


@contextmanager
def started(run_id: str) -> Iterator[list[int]]:
    """Yields the signals that come. An error from here on is no exit code for bad input."""
    signals: list[int] = []
    on_stop_signals(lambda number, _: signals.append(number))
    try:
        yield signals
    except LightsageError as error:
        error.exit_code, error.message = Gate.UNDECIDED, f"{run_id} was started. {error.message}"
        raise


def follow(
    call: Call, run_id: str, signals: list[int], *, detach: bool = False, reasons: bool = True
) -> None:
    follower, cancelled = Follower(call.api, brief=True), False
    with open_progress(call.settings) as progress:
        snapshot = follower.join(run_id)
        snapshot.events = [e for e in snapshot.events if reasons or e.type == "run_started"]
        progress.join(snapshot)
        if page := page_of(call, run_id):
            progress.note(page)
        while not detach and not follower.ended:
            if signals and not cancelled:
                cancelled = bool(call.api.cancel_run(run_id))
                progress.note("Cancelling. Ctrl-C again to stop waiting for its cleanup.")
            elif len(signals) > 1:
                return
            for event in follower.poll():
                if reasons or event.type in ("step", "phase", "result", "usage"):
                    event.message = event.message if reasons or event.type != "result" else ""
                    progress.show(event)
            time.sleep(POLL_SECONDS)

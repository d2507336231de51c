"""Runs an eval in the foreground: progress, signals, then the result."""

import signal
from typing import Any

from lightsage.cli.output import Format, show
from lightsage.cli.progress import Progress, open_progress
from lightsage.cli.request import read_flags
from lightsage.cli.views import runs
from lightsage.core.errors import StoreError
from lightsage.core.settings import Settings
from lightsage.reports.gate import Gate, gate
from lightsage.runner.faults import Faults
from lightsage.runner.plan import make_plan
from lightsage.runner.worker import LAST_CHANCE_SECONDS, Worker
from lightsage.service.launch import describe_plan, ready_run
from lightsage.service.reading import Reader

_INTERRUPTED = 130


def launch(flags: dict[str, Any], stray: list[str], output: Format, *, dry_run: bool) -> int:
    settings, faults = Settings(), Faults()
    _on_stop_signals(signal.default_int_handler)
    plan = make_plan(read_flags(flags, stray, settings, faults), settings, faults)
    if dry_run:
        view = describe_plan(plan)
        show(view, output, lambda: runs.print_plan(view))
        return 0
    with open_progress(settings) as progress:
        try:
            worker = ready_run(plan, progress)
        except KeyboardInterrupt:
            progress.note("Interrupted. Nothing was started.")
            return _INTERRUPTED
        interrupted = _wait(worker, progress)
    try:
        if worker.store_error:
            raise worker.store_error
        run = runs.show_run(Reader(settings), worker.run_id, output)
    except StoreError as error:
        error.exit_code = Gate.UNDECIDED
        raise
    return _INTERRUPTED if interrupted else gate(run)


def _wait(worker: Worker, progress: Progress) -> bool:
    """Returns whether the user interrupted."""
    # The handler only counts: it may run while this thread holds a lock that printing needs.
    signals: list[int] = []
    _on_stop_signals(lambda number, _: signals.append(number))
    worker.start()
    seen = 0
    while not worker.wait(0.05):
        if signals and not seen:
            seen = 1
            worker.cancel()
            progress.note("Cancelling: stopping agents and running cleanup. Ctrl-C again to hurry.")
        if len(signals) > 1 and seen == 1:
            seen = 2
            worker.hurry()
            progress.note(f"Removing the containers in {LAST_CHANCE_SECONDS} s, cleaned up or not.")
    return bool(seen)


def _on_stop_signals(handler: Any) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # `nohup` asked us to stay.
        signal.signal(signal.SIGHUP, handler)

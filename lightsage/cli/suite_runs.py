"""Queues a suite's run, waits for it, and shows it."""

from typing import Any

from pydantic.alias_generators import to_camel

from lightsage.cli.options import Call
from lightsage.cli.suites import show_json
from lightsage.cli.views import suites as views
from lightsage.cli.views.comparison import print_comparison
from lightsage.cli.waiting import follow, page_of, started
from lightsage.core.errors import LightsageError
from lightsage.models.statistics import Comparison
from lightsage.models.suite_runs import NewSuiteRun, SuiteRun
from lightsage.reports.gate import INTERRUPTED, Gate, exit_code
from lightsage.suites.outlines import run_outline
from lightsage.suites.redaction import redacted


def queue(call: Call, body: NewSuiteRun, baseline: str | None) -> str:
    try:
        return call.api.start_suite_run(body, baseline)["id"]
    except LightsageError as error:
        if error.code == "connection_lost":
            error.exit_code, error.remedy = Gate.UNDECIDED, "It may be queued: see `runs list`."
        raise


def _studio_url(call: Call, run_id: str) -> str | None:
    return page_of(call, run_id) if call.connection and call.connection.studio_url else None


def show_queued(call: Call, run_id: str) -> None:
    body = {"id": run_id, "status": "queued", "studioUrl": _studio_url(call, run_id)}
    flags = call.api.transport.flags if call.api.transport else " --connection local"
    lines = [f"Queued {run_id}.", page_of(call, run_id)]
    lines += [f"Its result: lightsage studio evals runs get {run_id}{flags}"]
    show_json(call, body, lambda: print(*filter(None, lines), sep="\n"))


def wait_for(call: Call, run_id: str, *, content: bool) -> int:
    with started(run_id) as signals:
        follow(call, run_id, signals, reasons=content)
        ended = call.api.run(run_id, limit=0)
        run = show_run(call, run_id, content=content, comparison=ended.comparison)
    gate = exit_code(ended)
    if gate is Gate.MET and run["status"] not in ("passed", "failed"):  # An error may be a crash.
        gate = Gate.UNDECIDED
    return INTERRUPTED if signals else gate


def show_run(
    call: Call, run_id: str, *, content: bool, comparison: Comparison | None = None
) -> SuiteRun:
    run = call.api.suite_run(run_id)["run"]
    run = redacted(run) if content else run
    shown = (dict(run) if content else {}) | run_outline(run)
    body = {"id": run["id"], "status": run["status"], "studioUrl": _studio_url(call, run["id"])}
    if comparison and not content:
        # The criteria that differ are content.
        comparison.differences = [d for d in comparison.differences if "criteria" not in d.what]

    def pretty() -> None:
        views.print_run(run, content=content)
        if comparison:
            print_comparison(comparison)

    compared = {"comparison": _camel(comparison.model_dump())} if comparison else {}
    show_json(call, {**body, "run": shown, **compared}, pretty)
    return run


def _camel(value: Any) -> Any:
    if isinstance(value, dict):
        return {to_camel(key): _camel(item) for key, item in value.items()}
    return list(map(_camel, value)) if isinstance(value, list) else value

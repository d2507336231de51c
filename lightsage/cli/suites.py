"""`lightsage studio evals`: the suites that applications publish, and their runs."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer

from lightsage.cli.options import Call, command
from lightsage.cli.output import Format, dump
from lightsage.core.errors import LightsageError
lazy from lightsage.cli import suite_runs
lazy from lightsage.cli.suite_choice import choose, discover
lazy from lightsage.cli.suite_runs import show_run
lazy from lightsage.cli.views.suites import print_checks, print_runs, print_targets
lazy from lightsage.models.suite_runs import NewSuiteRun
lazy from lightsage.suites.doctor import Focus, examine
lazy from lightsage.suites.outlines import suite_outline, target_outline
lazy from lightsage.suites.rules import choose_cases

app = typer.Typer(help="Evaluate an agent that is deployed in your application.")
suites = typer.Typer(help="What the targets publish.")
runs = typer.Typer(help="Start, read and cancel runs of suites.")
app.add_typer(suites, name="suites")
app.add_typer(runs, name="runs")


class Judge(StrEnum):
    STUDIO = "studio"
    APP = "app"


_Target = Annotated[str | None, typer.Option("--target", metavar="ID", help="One application.")]
_Environment = Annotated[
    str | None,
    typer.Option("--environment", metavar="NAME", help="Only its targets [the connection's]."),
]
_Judge = Annotated[
    Judge, typer.Option("--judge", case_sensitive=False, help="The server's, or the application's.")
]
_Suite = Annotated[str, typer.Argument(metavar="SUITE")]
_Run = Annotated[str, typer.Argument(metavar="ID|URL")]
Content = Annotated[
    bool, typer.Option("--include-content", help="Show messages, references and reasons too.")
]
Cases = Annotated[
    list[str] | None, typer.Option("--case", metavar="ID", help="One case [all]. Repeats.")
]
Repetitions = Annotated[
    int, typer.Option("--repetitions", metavar="N", min=1, max=20, help="Of each case.")
]
Concurrency = Annotated[
    int, typer.Option("--concurrency", metavar="N", min=1, max=20, help="Cases at a time.")
]


def show_json(
    call: Call, body: dict[str, Any], pretty: Callable[[], None], *, named: bool = True
) -> None:
    if call.output is Format.PRETTY:
        pretty()
        return
    name = (call.connection.name or "direct") if call.connection else "local"
    dump({"schemaVersion": 1, **({"connection": name} if named else {}), **body}, call.output)


def _focus(call: Call, target: str | None, environment: str | None) -> Focus:
    return Focus(target, environment or (call.connection.environment if call.connection else None))


@command(app, "doctor")
def doctor(
    call: Call,
    target: _Target = None,
    environment: _Environment = None,
    suite: Annotated[str | None, typer.Option(metavar="ID", help="It must be there.")] = None,
    judge: _Judge = Judge.STUDIO,
) -> int:
    """Check the key, the targets, their suites and the judge. It runs and saves nothing.

    Exits 0 if every check passes, else 1.
    """
    focus = _focus(call, target, environment)._replace(suite=suite, judge=judge)
    try:
        checks = list(examine(discover(call.api, focus), focus))
    except LightsageError as error:
        checks = list(examine(error, focus))
    failed = any(check["status"] == "failed" for check in checks)
    report = {"status": "failed" if failed else "passed", "checks": checks}
    show_json(call, report, lambda: print_checks(checks), named=False)
    return int(failed)


@command(suites, "list")
def list_suites(call: Call, target: _Target = None, environment: _Environment = None) -> None:
    """List each target's suites, as they are now."""
    found = discover(call.api, focus := _focus(call, target, environment))
    if not (targets := focus.targets(found)) and target:
        raise focus.no_target(found)
    body = {"canRun": found["canRun"], "studioJudge": found["studioJudge"]}
    listed = {**body, "targets": list(map(target_outline, targets))}
    show_json(call, listed, lambda: print_targets(targets, focus.no_target(found)))


@command(suites, "get")
def get_suite(
    call: Call,
    suite_id: _Suite,
    target: _Target = None,
    environment: _Environment = None,
    content: Content = False,
) -> None:
    """Show a suite's revision and cases."""
    target_id, suite, revision = choose(call.api, _focus(call, target, environment), suite_id)
    shown = suite if content else suite_outline(suite, revision)
    body = {"targetId": target_id, "revision": revision, "suite": shown}
    show_json(call, body, lambda: dump(body, Format.YAML))


@command(runs, "start")
def start(
    call: Call,
    suite_id: _Suite,
    target: _Target = None,
    environment: _Environment = None,
    cases: Cases = None,
    repetitions: Repetitions = 1,
    concurrency: Concurrency = 1,
    judge: _Judge = Judge.STUDIO,
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and exit with the result.")] = False,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="RUN|FILE", help="Wait, and fail only if it is worse than this."),
    ] = None,
    content: Content = False,
) -> int:
    """Queue a run of a suite. That it was queued does not mean that it passed.

    With --wait it exits 0 if it passed, 1 if a case failed, 3 if an error or a cancellation leaves
    that open, and 130 if interrupted.
    """
    target_id, suite, revision = choose(call.api, _focus(call, target, environment), suite_id)
    cases = [case.strip() for case in cases or ()]
    choose_cases(suite, cases, repetitions)
    body = NewSuiteRun(
        targetId=target_id,
        suiteId=suite["id"],
        suiteRevision=revision,
        repetitions=repetitions,
        concurrency=concurrency,
        judge=judge.value,
        **{"caseIds": cases} if cases else {},
    )
    run_id = suite_runs.queue(call, body, baseline)
    if wait or baseline:
        return suite_runs.wait_for(call, run_id, content=content)
    suite_runs.show_queued(call, run_id)
    return 0


@command(runs, "list")
def list_runs(call: Call, target: _Target = None, environment: _Environment = None) -> None:
    """List the project's newest 100, less those of other environments."""
    environment = _focus(call, target, environment).environment
    found = [run for run in call.api.list_suite_runs()["runs"] if target in (None, run["targetId"])]
    found = [run for run in found if environment in (None, run["environment"])]
    show_json(call, {"runs": found}, lambda: print_runs(found))


@command(runs, "get")
def get_run(call: Call, run_id: _Run, content: Content = False) -> None:
    """Show a run's cases, steps and verdicts."""
    show_run(call, run_id, content=content)


@command(runs, "cancel")
def cancel(call: Call, run_id: _Run) -> None:
    """Ask a run to stop. What the application has done is not undone."""
    body = {"id": run_id, **call.api.cancel_suite_run(run_id)}
    show_json(
        call, body, lambda: print("It is asked to stop, unless it has ended: see `runs get`.")
    )

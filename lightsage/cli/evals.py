"""`lightsage evals`."""

from typing import Annotated

import typer

from lightsage.cli import flags, saved
from lightsage.cli.options import AfterId, Call, Limit, Offset, ResultId, RunId, command
from lightsage.cli.output import show
from lightsage.core.ids import ANY_RUN
lazy from lightsage.cli.monitor import monitor as follow
lazy from lightsage.cli.views import attempts, comparison

app = typer.Typer(help="Run, save and watch evals.")


@command(app, "run", flags.LAUNCH)
def run(call: Call) -> int:
    """Run prompts x agents x --runs attempts, each in a fresh container, and grade them.

    Exits 0 if the gate is met, 1 if it is missed, 2 on bad input, 3 if errors or a cancellation
    leave it undecided, and 130 if interrupted.

    With --entry MODULE it runs an application's suites instead, and has other flags and help.
    """
    return call.launcher.launch(call)


@command(app, "monitor")
def monitor(call: Call, run_id: RunId = ANY_RUN, after_id: AfterId = 0) -> int:
    """Follow one run, or all that are active, and exit as `evals run` would.

    With JSON it prints every event, one a line. Ctrl-C leaves the runs alone.
    """
    return follow(call, run_id, after_id)


@command(app, "analysis")
def analysis(
    call: Call,
    run_id: RunId = ANY_RUN,
    result_id: ResultId = None,
    offset: Offset = 0,
    limit: Limit = 1000,
    findings: Annotated[
        bool, typer.Option("--findings", help="Group the failures into five things to fix.")
    ] = False,
) -> None:
    """Show each attempt's verdicts, and where it got stuck.

    With --result-id, JSON also holds the judge's input and replies.
    """
    if findings:
        found = call.api.findings(run_id, result_id)
        show(found, call.output, lambda: comparison.print_findings(found))
    else:
        page = call.api.analysis(run_id, result_id, offset, limit)
        show(page, call.output, lambda: attempts.print_analysis(page, offset))


@command(app, "trace")
def trace(
    call: Call,
    run_id: RunId = ANY_RUN,
    result_id: ResultId = None,
    after_id: AfterId = 0,
    limit: Limit = 500,
) -> None:
    """Show what the agents said and did."""
    page = call.api.trace(run_id, result_id, after_id, limit)
    show(page, call.output, lambda: attempts.print_trace(page))


saved.add_commands(app, saved.EVALS)
app.add_typer(saved.group(saved.CONFIGURATIONS), name="configurations")

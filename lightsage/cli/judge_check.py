"""`lightsage judge-check`."""

from enum import StrEnum
from typing import Annotated, Any, cast

import typer

from lightsage.cli import flags
from lightsage.cli.options import Call, RunId, command
from lightsage.cli.output import show
lazy from lightsage.cli.progress import Progress
lazy from lightsage.cli.views.judges import print_check
lazy from lightsage.reports.gate import Gate

app = typer.Typer()
_Half = StrEnum("_Half", {"tuning": "tuning", "held_out": "held-out"})


@command(app, "judge-check", flags.of_launch("judge_model", "concurrency", "max_cost", "prices"))
def judge_check(
    call: Call,
    labels: Annotated[
        bool, typer.Option("--labels", help="Use the attempts that you have labelled.")
    ] = False,
    run_id: RunId = "",
    half: Annotated[
        _Half | None, typer.Option("--half", case_sensitive=False, help="Only 30 of the 60.")
    ] = None,
) -> int:
    """Count a judge's false passes and false fails, on 60 shipped traces or on your labels.

    --run-id takes the labels of one run. Exits 3 if some traces got no verdict.
    """
    call.api.tell = Progress().note
    check = call.api.judge_check(call.sources(), labels, run_id or None, cast(Any, half))
    show(check, call.output, lambda: print_check(check))
    return Gate.UNDECIDED if any(judge.errors for judge in check.judges) else 0

"""`lightsage eval-runs`."""

from enum import StrEnum
from typing import Annotated

import typer

from lightsage.cli import flags
from lightsage.cli.options import Call, Limit, Offset, ResultId, RunId, command
from lightsage.cli.output import show

app = typer.Typer(help="List, read and control runs.")
_Status = StrEnum("_Status", "queued running completed failed cancelled interrupted")


@command(app, "list")
def list_runs(
    call: Call,
    eval_id: Annotated[
        str | None, typer.Option("--eval-id", metavar="ID|NAME", help="Only this eval's.")
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="Only those with every such tag. Repeats.")
    ] = None,
    statuses: Annotated[
        list[_Status] | None,
        typer.Option("--status", case_sensitive=False, help="Only those with one such. Repeats."),
    ] = None,
    offset: Offset = 0,
    limit: Limit = 20,
) -> None:
    """List runs, newest first."""
    from lightsage.cli.views import runs
    from lightsage.models.run import RunFilter
    from lightsage.service.reading import Reader

    wanted = RunFilter(eval_id=eval_id, tags=tags or [], statuses=[str(s) for s in statuses or []])
    page = Reader(call.settings).runs(wanted, offset, limit)
    filtered = bool(eval_id or tags or statuses or offset)
    show(page, call.output, lambda: runs.print_list(page, offset, filtered=filtered))


@command(app, "retrieve")
def retrieve(
    call: Call,
    run_id: RunId = None,
    result_id: ResultId = None,
    offset: Offset = 0,
    limit: Limit = 1000,
) -> None:
    """Show a run with its results, or one attempt in full."""
    from lightsage.cli.views import attempts, runs
    from lightsage.service.reading import Reader

    reader = Reader(call.settings)
    if result_id:
        result = reader.result(run_id, result_id)
        show(result, call.output, lambda: attempts.print_result(result))
    else:
        runs.show_run(reader, run_id, call.output, offset, limit)


@command(app, "cancel")
def cancel(call: Call, run_id: RunId = None) -> int:
    """Stop a run, wait for its cleanup, and show it. Finished attempts stay."""
    from lightsage.cli.monitor import cancel

    return cancel(call, run_id)


@command(
    app,
    "resume",
    flags.SECRETS | {key: flags.LAUNCH[key] for key in ("concurrency", "max_cost", "detach")},
)
def resume(
    call: Call,
    run_id: RunId = None,
    retry_errors: Annotated[
        bool, typer.Option("--retry-errors", help="Also those that broke before a verdict.")
    ] = False,
) -> int:
    """Take up a run's unfinished attempts, with the spec that it started with.

    Its secrets were not saved, so give them again. Exits as `evals run` does.
    """
    from lightsage.cli.launch import resume

    return resume(call, run_id, retry_errors=retry_errors)


@command(app, "shell", flags.SECRETS)
def shell(
    call: Call,
    result_id: Annotated[str, typer.Option("--result-id", metavar="ID", help="The attempt.")],
    run_id: RunId = None,
    script: Annotated[
        str | None, typer.Option("--command", "-c", metavar="SHELL", help="Run this, and leave.")
    ] = None,
    no_setup: Annotated[
        bool, typer.Option("--no-setup", help="Run no before-run, setup or cleanup command.")
    ] = False,
) -> int:
    """Open a terminal in a new sandbox: after setup, with an attempt's changed files in place."""
    from lightsage.cli.shell import shell

    return shell(call, run_id, result_id, script, setup=not no_setup)


@command(app, "delete")
def delete(call: Call, run_id: RunId = None) -> None:
    """Delete a run that has ended, with all its evidence."""
    from lightsage.service.control import delete_run

    deleted = delete_run(run_id, call.settings)
    show(deleted, call.output, lambda: print(f"Deleted {deleted.id}."))

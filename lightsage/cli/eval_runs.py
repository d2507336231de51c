"""`lightsage eval-runs`."""

import getpass
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from lightsage.cli import flags
from lightsage.cli.options import Call, Limit, Offset, ResultId, RunId, command
from lightsage.cli.output import show
from lightsage.core.errors import LightsageError
from lightsage.core.ids import ANY_RUN
lazy from lightsage.cli.export import save
lazy from lightsage.cli.monitor import cancel as cancel_and_wait
lazy from lightsage.cli.shell import shell as open_shell
lazy from lightsage.cli.views import attempts, runs
lazy from lightsage.cli.views.comparison import print_comparison
lazy from lightsage.core.text import plain
lazy from lightsage.models.machine import Exported
lazy from lightsage.models.verdict import NewLabel
lazy from lightsage.reports.gate import baseline_gate

app = typer.Typer(help="List, read and control runs.")
_Status = StrEnum("_Status", "queued running completed failed cancelled interrupted")
_Verdict = StrEnum("_Verdict", "PASS FAIL CLEAR")
_Export = StrEnum("_Export", "html markdown junit csv jsonl atif files")
_Attempt = Annotated[str, typer.Option("--result-id", metavar="ID", help="The attempt.")]
_JUDGING = ("judges", "judge_model", "min_pass_rate", "max_cost", "prices")


@command(app, "list")
def list_runs(
    call: Call,
    eval_id: Annotated[
        str | None, typer.Option("--eval-id", metavar="ID|NAME", help="Only this eval's.")
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TEXT", help="Only those with every such tag. Repeats."),
    ] = None,
    statuses: Annotated[
        list[_Status] | None,
        typer.Option(
            "--status",
            metavar="STATUS",
            case_sensitive=False,
            help=f"Only those that are {', '.join(_Status)}. Repeats.",
        ),
    ] = None,
    offset: Offset = 0,
    limit: Limit = 20,
) -> None:
    """List runs, newest first."""
    page = call.api.list_runs(eval_id, tags, cast(Any, statuses), offset, limit)
    filtered = bool(eval_id or tags or statuses or offset)
    show(page, call.output, lambda: runs.print_list(page, offset, filtered=filtered))


@command(app, "retrieve")
def retrieve(
    call: Call,
    run_id: RunId = ANY_RUN,
    result_id: ResultId = None,
    offset: Offset = 0,
    limit: Limit = 1000,
) -> None:
    """Show a run with its results, or one attempt in full."""
    if result_id:
        result = call.api.result(run_id, result_id)
        show(result, call.output, lambda: attempts.print_result(result))
    else:
        runs.show_run(call.api, run_id, call.output, offset, limit)


@command(app, "cancel")
def cancel(call: Call, run_id: RunId = ANY_RUN) -> int:
    """Stop a run, wait for its cleanup, and show it. Finished attempts stay."""
    return cancel_and_wait(call, run_id)


@command(app, "resume", flags.SECRETS | flags.of_launch("concurrency", "max_cost", "detach"))
def resume(
    call: Call,
    run_id: RunId = ANY_RUN,
    retry_errors: Annotated[
        bool, typer.Option("--retry-errors", help="Also those that broke before a verdict.")
    ] = False,
) -> int:
    """Take up a run's unfinished attempts, with the spec that it started with.

    Its secrets were not saved, so give them again. Exits as `evals run` does.
    """
    return call.launcher.resume(call, run_id, retry_errors=retry_errors)


@command(app, "rejudge", flags.of_launch(*_JUDGING, "concurrency", "detach"))
def rejudge(call: Call, run_id: RunId = ANY_RUN) -> int:
    """Grade a run's stored evidence again, with other criteria or judges. No agent runs.

    Each attempt keeps its earlier verdicts. Exits as `evals run` does.
    """
    return call.launcher.rejudge(call, run_id)


@command(app, "label")
def label(
    call: Call,
    result_id: _Attempt,
    verdict: Annotated[
        _Verdict, typer.Option("--verdict", case_sensitive=False, help="clear withdraws a label.")
    ],
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why.")],
    by: Annotated[str | None, typer.Option("--by", metavar="NAME", help="[your login]")] = None,
    run_id: RunId = ANY_RUN,
) -> None:
    """Overrule an attempt's verdict. Rates and gates follow; the history stays."""
    passed = {"pass": True, "fail": False}.get(verdict)
    with suppress(KeyError, OSError):  # A container's user may have no name.
        by = by or getpass.getuser()
    result = call.api.label(
        run_id, result_id, NewLabel(passed=passed, reason=reason, by=by or "unknown")
    )
    show(result, call.output, lambda: attempts.print_result(result))


@command(app, "compare")
def compare(
    call: Call,
    baseline: Annotated[
        str, typer.Option("--baseline", metavar="RUN|FILE", help="A run, or its JSONL export.")
    ],
    run_id: RunId = ANY_RUN,
) -> int:
    """Say whether a run is worse or better than a baseline, beyond chance.

    Exits 1 if it is worse, and 3 if errors or too few attempts could hide that.
    """
    comparison = call.api.compare(run_id, baseline)
    show(comparison, call.output, lambda: print_comparison(comparison))
    return baseline_gate(comparison)


@command(app, "export")
def export(
    call: Call,
    kind: Annotated[_Export, typer.Option("--format", case_sensitive=False, help="What to write.")],
    run_id: RunId = ANY_RUN,
    result_id: ResultId = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="PATH", help="A file; for atif and files, a folder [stdout]."
        ),
    ] = None,
) -> None:
    """Write a run, or one attempt, for a browser, a pull request, CI or another tool."""
    chunks = call.api.export(run_id, cast(Any, kind), result_id)
    if out and str(out) != "-":
        save(kind, chunks, out)
        show(
            Exported(format=kind, path=str(out)), call.output, lambda: print(plain(f"Wrote {out}."))
        )
    elif kind == "files" and sys.stdout.isatty():
        raise LightsageError("usage", "That is a tar archive.", "Pipe it, or pass --out FOLDER.")
    else:
        sys.stdout.buffer.writelines(chunks)


@command(app, "shell", flags.SECRETS)
def shell(
    call: Call,
    result_id: _Attempt,
    run_id: RunId = ANY_RUN,
    script: Annotated[
        str | None, typer.Option("--command", "-c", metavar="SHELL", help="Run this, and leave.")
    ] = None,
    no_setup: Annotated[
        bool, typer.Option("--no-setup", help="Run no before-run, setup or cleanup command.")
    ] = False,
) -> int:
    """Open a terminal in a new sandbox: after setup, with an attempt's changed files in place."""
    if call.connection:
        remedy = "Get its files with `lightsage eval-runs export --format files`."
        raise LightsageError("usage", "A shell opens only on local runs.", remedy)
    return open_shell(call, run_id, result_id, script, setup=not no_setup)


@command(app, "delete")
def delete(call: Call, run_id: RunId = ANY_RUN) -> None:
    """Delete a run that has ended, with all its evidence."""
    deleted = call.api.delete_run(run_id)
    show(deleted, call.output, lambda: print(f"Deleted {deleted.id}."))

"""`lightsage eval-runs`."""

import getpass
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lightsage.cli import flags
from lightsage.cli.options import Call, Limit, Offset, ResultId, RunId, command
from lightsage.cli.output import show
from lightsage.core.errors import LightsageError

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


@command(app, "resume", flags.SECRETS | flags.of_launch("concurrency", "max_cost", "detach"))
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


@command(app, "rejudge", flags.of_launch(*_JUDGING, "concurrency", "detach"))
def rejudge(call: Call, run_id: RunId = None) -> int:
    """Grade a run's stored evidence again, with other criteria or judges. No agent runs.

    Each attempt keeps its earlier verdicts. Exits as `evals run` does.
    """
    from lightsage.cli.launch import rejudge

    return rejudge(call, run_id)


@command(app, "label")
def label(
    call: Call,
    result_id: _Attempt,
    verdict: Annotated[
        _Verdict, typer.Option("--verdict", case_sensitive=False, help="clear withdraws a label.")
    ],
    reason: Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why.")],
    by: Annotated[str | None, typer.Option("--by", metavar="NAME", help="[your login]")] = None,
    run_id: RunId = None,
) -> None:
    """Overrule an attempt's verdict. Rates and gates follow; the history stays."""
    from lightsage.cli.views import attempts
    from lightsage.service.labels import label

    passed = {"pass": True, "fail": False}.get(verdict)
    with suppress(KeyError, OSError):  # A container's user may have no name.
        by = by or getpass.getuser()
    result = label(run_id, result_id, (passed, reason, by or "unknown"), call.settings)
    show(result, call.output, lambda: attempts.print_result(result))


@command(app, "compare")
def compare(
    call: Call,
    baseline: Annotated[
        str, typer.Option("--baseline", metavar="RUN|FILE", help="A run, or its JSONL export.")
    ],
    run_id: RunId = None,
) -> int:
    """Say whether a run is worse or better than a baseline, beyond chance.

    Exits 1 if it is worse, and 3 if errors or too few attempts could hide that.
    """
    from lightsage.cli.views.comparison import print_comparison
    from lightsage.reports.gate import baseline_gate
    from lightsage.service.reading import Reader

    comparison = Reader(call.settings).compare(run_id, baseline)
    show(comparison, call.output, lambda: print_comparison(comparison))
    return baseline_gate(comparison)


@command(app, "export")
def export(
    call: Call,
    kind: Annotated[_Export, typer.Option("--format", case_sensitive=False, help="What to write.")],
    run_id: RunId = None,
    result_id: ResultId = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="PATH", help="A file; for atif and files, a folder [stdout]."
        ),
    ] = None,
) -> None:
    """Write a run, or one attempt, for a browser, a pull request, CI or another tool."""
    from lightsage.core.text import plain
    from lightsage.service.export import Export

    exported = Export(call.settings, run_id, result_id, kind)
    if out and str(out) != "-":
        written = exported.save(out)
        show(written, call.output, lambda: print(plain(f"Wrote {written.path}.")))
    elif exported.is_binary and sys.stdout.isatty():
        raise LightsageError("usage", "That is a tar archive.", "Pipe it, or pass --out FOLDER.")
    else:
        sys.stdout.buffer.writelines(exported.chunks())


@command(app, "shell", flags.SECRETS)
def shell(
    call: Call,
    result_id: _Attempt,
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
